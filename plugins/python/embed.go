// Package python holds the Python SDK's sources, so that gorun can put them in a new project.
package python

import "embed"

// PackageDir is the SDK's package in [Sources], and in this directory of a checkout.
const PackageDir = "src/gorun"

// Sources holds the SDK.
//
//go:embed src/gorun/*.py src/gorun/*.pyi src/gorun/py.typed
var Sources embed.FS
