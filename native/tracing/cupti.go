package tracing

// #include "cupti_source.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/locate"
)

// toolkitDirs returns where a CUDA toolkit keeps its libraries.
func toolkitDirs() []string {
	home := cmp.Or(os.Getenv("CUDA_HOME"), "/usr/local/cuda")

	return []string{filepath.Join(home, "lib64"), filepath.Join(home, "extras", "CUPTI", "lib64")}
}

// FindCUPTI loads a CUPTI that suits a driver of this CUDA version, and returns its path.
func FindCUPTI(driverVersion string) (string, error) {
	sonames := []string{"libcupti.so.13", "libcupti.so.12"}
	if strings.HasPrefix(driverVersion, "12.") {
		sonames = []string{"libcupti.so.12"} // a CUPTI that is newer than the driver does not start
	}

	library := locate.Library{
		Name:     "CUPTI",
		Variable: "GORUN_CUPTI_LIB",
		Sonames:  sonames,
		Dirs:     toolkitDirs(),
		InPython: []string{"nvidia/cuda_cupti/lib", "nvidia/cu13/lib"},
		Package:  "nvidia-cuda-cupti-cu12",
	}

	return library.Find(func(path string) error {
		return errorOf(C.cupti_load(intern(path)))
	})
}

// startCUPTI starts recording a GPU's calls and work.
func startCUPTI() error {
	version, err := cuda.Version()
	if err != nil {
		return err
	}

	path, err := FindCUPTI(version)
	if err != nil {
		return err
	}

	if err := errorOf(C.cupti_start()); err != nil {
		return fmt.Errorf("CUPTI (%s) does not start: %w; "+
			"run under no other profiler, or set GORUN_CUPTI_LIB to one that suits the driver", path, err)
	}

	return nil
}

// stopCUPTI waits for the last records, and returns how many CUPTI had no room for.
func stopCUPTI() (dropped int, err error) {
	var count C.size_t
	err = errorOf(C.cupti_stop(&count))

	return int(count), err
}

// errorOf turns a C function's reason for failing into an error. Nil means success.
func errorOf(reason *C.char) error {
	if reason == nil {
		return nil
	}

	return errors.New(C.GoString(reason))
}
