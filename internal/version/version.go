// Package version says which release of gorun this is.
package version

import "runtime/debug"

// release is set by the Makefile, through the linker.
var release string

// String returns the release, else the module version that `go install` recorded, else "devel".
func String() string {
	if release != "" {
		return release
	}

	info, hasInfo := debug.ReadBuildInfo()
	if !hasInfo || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}

	return info.Main.Version
}
