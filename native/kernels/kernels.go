// Package kernels holds the built-in workloads' kernels.
//
// Each C file here is written with the macros of cuda/kernel.h, and is compiled twice. cgo compiles
// it to host code for the CPU driver. `make generate` compiles it to PTX for a GPU, and the PTX is
// committed so that building gorun needs no CUDA compiler.
package kernels

/*
#cgo CFLAGS: -O3
#include "../cuda/kernel.h"

extern const struct host_module gorun_rvq_module;
extern const struct host_module gorun_synthetic_module;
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

// Synthetic returns the kernels on synthetic data, which synthetic.c documents.
func Synthetic() cuda.Image {
	return cuda.Image{PTX: syntheticPTX, Host: unsafe.Pointer(&C.gorun_synthetic_module)}
}

// Pattern returns the word that the kernel "pattern" writes at an index: a hash of the index and
// the seed. It must stay the same as pattern_at in synthetic.c.
func Pattern(index, seed int) uint32 {
	hash := uint32(index) ^ (uint32(index>>32) * 0x632be5ab)
	hash = hash*0x9e3779b1 + uint32(seed)*0x7f4a7c15
	hash = (hash ^ (hash >> 16)) * 0x85ebca6b

	return hash ^ (hash >> 13)
}
