// Package kernels holds the built-in workloads' kernels, as PTX and as host code from one source.
// `make generate` remakes the PTX.
package kernels

/*
#cgo CFLAGS: -O3
#include "../cuda/kernel.h"
extern const struct host_module gorun_rvq_module;
*/
import "C"

import (
	_ "embed"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
)

//go:embed rvq.ptx
var rvqPTX string

// RVQ returns the kernels of residual vector quantisation, which rvq.c documents.
func RVQ() cuda.Image {
	return cuda.Image{PTX: rvqPTX, Host: unsafe.Pointer(&C.gorun_rvq_module)}
}
