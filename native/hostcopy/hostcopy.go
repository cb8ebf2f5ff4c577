// Package hostcopy moves large blocks of host memory as fast as one core can. It is written in C,
// which has prefetching and vector types.
package hostcopy

/*
#cgo CFLAGS: -O2
#include <stddef.h>
#include <stdint.h>

void hostcopy_exchange(uint32_t *a, uint32_t *b, size_t count);
*/
import "C"

import "unsafe"

// Exchange swaps the contents of two blocks of the same length. That is cheaper than two copies,
// because each cache line is written while it is still in the cache from being read.
func Exchange(a, b []uint32) {
	b = b[:len(a):len(b)] // panics if b is shorter

	C.hostcopy_exchange(start(a), start(b), C.size_t(len(a)))
}

func start(words []uint32) *C.uint32_t {
	return (*C.uint32_t)(unsafe.SliceData(words))
}
