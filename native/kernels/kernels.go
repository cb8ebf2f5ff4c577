// Package kernels holds the built-in workloads' kernels, as PTX and as host code from one source.
// `make generate` remakes the PTX.
package kernels

/*
#cgo CFLAGS: -O3
#include "../cuda/kernel.h"
extern const struct host_module gorun_rvq_module, gorun_synthetic_module;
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

//go:embed synthetic.ptx
var syntheticPTX string

// Synthetic returns the kernels on made-up data, which synthetic.c documents.
func Synthetic() cuda.Image {
	return cuda.Image{PTX: syntheticPTX, Host: unsafe.Pointer(&C.gorun_synthetic_module)}
}

// Pattern is what the kernel of that name puts at an index.
func Pattern(index, seed int) uint32 {
	x := (uint32(index)^uint32(index>>32)*0x632be5ab)*0x9e3779b1 + uint32(seed)*0x7f4a7c15
	x = (x ^ x>>16) * 0x85ebca6b
	return x ^ x>>13
}
