package tracing

// #include "recorder.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/gorun/gorun/native/locate"
)

// nsys names its own library in this variable. Without it a range would go nowhere.
var hasNVTX = sync.OnceValue(func() bool {
	if os.Getenv("NVTX_INJECTION64_PATH") == "" {
		return false
	}
	_, err := locate.Library{
		Name: "NVTX", Variable: "GORUN_NVTX_LIB", Sonames: []string{"libnvtx3interop.so.1", "libnvToolsExt.so.1"}, Dirs: toolkitDirs(),
		InPython: []string{"nvidia/nvtx/lib", "nvidia/cu13/lib"}, Package: "nvidia-nvtx-cu12",
	}.Find(func(path string) error {
		if !C.nvtx_load(intern(path)) {
			return errors.New("it does not load, or has no nvtxRangePushA")
		}
		return nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "gorun: steps will carry no NVTX ranges:", err)
	}
	return err == nil
})

// Range opens an NVTX range, if a profiler is listening.
func Range(name string) (end func()) {
	if !hasNVTX() {
		return func() {}
	}
	C.nvtx_push(intern(name))
	return func() { C.nvtx_pop() }
}
