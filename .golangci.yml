version: "2"
run:
  build-tags: [gpu, peers, install]
linters:
  default: standard
  enable: [copyloopvar, durationcheck, errorlint, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
