package scaffold

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/plugins/python"
)

const module = "github.com/gorun/gorun"

const (
	// commitVersion matches what `git describe` prints away from a tag, and captures the commit.
	commitVersion = `^(?:.*-\d+-g)?([0-9a-f]{7,40})$`
	// moduleVersion matches a release, a pre-release, or one of Go's pseudo-versions.
	moduleVersion = `^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`
)

// SDK says where a project gets gorun's SDK.
type SDK struct {
	// Checkout is the absolute path of a local checkout of gorun, or "".
	Checkout string
	// Revision is the version that Go downloads if there is no checkout. Empty means the latest.
	Revision string
}

// Module returns the SDK's module path.
func (SDK) Module() string {
	return module
}

// pythonSources returns the Python SDK of the checkout, or else the one that is built into gorun.
func (s SDK) pythonSources() fs.FS {
	if s.Checkout == "" {
		return python.Sources
	}

	return os.DirFS(filepath.Join(s.Checkout, "plugins", "python"))
}

// CheckoutAt returns the SDK of the checkout in dir.
func CheckoutAt(dir string) (SDK, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return SDK{}, err
	}

	moduleLine := regexp.MustCompile(`(?m)^module ` + regexp.QuoteMeta(module) + `\s`)

	goMod, err := os.ReadFile(filepath.Join(absolute, "go.mod"))
	if err != nil || !moduleLine.Match(goMod) {
		return SDK{}, failure.Usagef("%s is no checkout of gorun; name the directory whose go.mod declares %s",
			absolute, module)
	}

	return SDK{Checkout: absolute}, nil
}

// Matching returns the SDK that matches a gorun executable: that of its checkout, if it runs from the
// checkout's bin directory, or else that of its version.
func Matching(executable, version string) SDK {
	binDir := filepath.Dir(executable)
	if sdk, err := CheckoutAt(filepath.Dir(binDir)); err == nil {
		return sdk
	}

	return SDK{Revision: revisionOf(version)}
}

// revisionOf turns a version from `git describe` or from Go into one for go.mod, or returns "" if it cannot.
func revisionOf(version string) string {
	version = strings.TrimSuffix(version, "-dirty")
	version = strings.TrimSuffix(version, "+dirty")

	if match := regexp.MustCompile(commitVersion).FindStringSubmatch(version); match != nil {
		return match[1]
	}

	return regexp.MustCompile(moduleVersion).FindString(version)
}
