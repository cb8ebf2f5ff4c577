package scaffold

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gorun/gorun/failure"
)

const module = "github.com/gorun/gorun"

// SDK says where a project gets gorun's SDK.
type SDK struct {
	// Checkout is the absolute path of a local one, or "".
	Checkout string
	// Revision is otherwise what Go is asked for, or "" for the latest.
	Revision string
}

// Module returns the SDK's module path.
func (SDK) Module() string { return module }

// CheckoutAt returns the SDK of the checkout in dir.
func CheckoutAt(dir string) (SDK, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return SDK{}, err
	}
	manifest, _ := os.ReadFile(filepath.Join(absolute, "go.mod")) // the message covers every reason
	if !regexp.MustCompile(`(?m)^module ` + regexp.QuoteMeta(module) + `\s`).Match(manifest) {
		return SDK{}, failure.Usagef("%s is no checkout of gorun; name the directory whose go.mod declares %s", absolute, module)
	}
	return SDK{Checkout: absolute}, nil
}

// Matching returns the SDK that goes with a gorun: the checkout that it was built in and still runs from, or else its version's.
func Matching(executable, version string) SDK {
	if sdk, err := CheckoutAt(filepath.Dir(filepath.Dir(executable))); err == nil {
		return sdk
	}
	return SDK{Revision: revisionOf(version)}
}

// revisionOf reads a version from `git describe` or from Go.
func revisionOf(version string) string {
	version = strings.TrimSuffix(strings.TrimSuffix(version, "-dirty"), "+dirty")
	if match := regexp.MustCompile(`^(?:.*-\d+-g)?([0-9a-f]{7,40})$`).FindStringSubmatch(version); match != nil {
		return match[1]
	}
	return regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`).FindString(version)
}
