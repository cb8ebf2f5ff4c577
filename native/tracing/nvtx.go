package tracing

// #include "nvtx_ranges.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/gorun/gorun/native/locate"
)

// hasNVTX loads NVTX if a profiler is attached, and reports whether ranges can be opened.
var hasNVTX = sync.OnceValue(func() bool {
	// Nsight Systems names its own library in this variable. Without one, nothing receives a range.
	if os.Getenv("NVTX_INJECTION64_PATH") == "" {
		return false
	}

	library := locate.Library{
		Name:     "NVTX",
		Variable: "GORUN_NVTX_LIB",
		Sonames:  []string{"libnvtx3interop.so.1", "libnvToolsExt.so.1"},
		Dirs:     toolkitDirs(),
		InPython: []string{"nvidia/nvtx/lib", "nvidia/cu13/lib"},
		Package:  "nvidia-nvtx-cu12",
	}
	if _, err := library.Find(loadNVTX); err != nil {
		fmt.Fprintln(os.Stderr, "gorun: steps will carry no NVTX ranges:", err)

		return false
	}

	return true
})

func loadNVTX(path string) error {
	if !C.nvtx_load(intern(path)) {
		return errors.New("it does not load, or has no nvtxRangePushA")
	}

	return nil
}

// Range opens an NVTX range if a profiler is attached, and returns the function that closes it.
func Range(name string) (end func()) {
	if !hasNVTX() {
		return func() {}
	}

	C.nvtx_push(intern(name))

	return func() { C.nvtx_pop() }
}
