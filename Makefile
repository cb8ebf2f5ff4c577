MODULE  := github.com/gorun/gorun
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# go-nvml leaves NVML's symbols undefined until the library is loaded, so they must bind lazily.
LINK    := -X $(MODULE)/internal/version.release=$(VERSION) -extldflags=-Wl,-z,lazy
export CGO_ENABLED := 1
export CGO_CFLAGS  ?= -O2 -g -Wno-deprecated-declarations

.PHONY: build run test test-gpu gpu-kit bench lint check-headers generate clean

build: ## bin/gorun, and its C libraries in lib/gorun
	go build -trimpath -ldflags '$(LINK)' -o bin/gorun ./cmd/gorun
	bin/gorun __libraries lib/gorun

run: build ## the main job
	bin/gorun --nproc 8 combined --interposer optimized

clean:
	rm -rf bin lib build
