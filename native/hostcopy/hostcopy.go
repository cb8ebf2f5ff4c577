// Package hostcopy moves large blocks of host memory as fast as one core can.
package hostcopy

/*
#cgo CFLAGS: -O2
#include <stddef.h>
#include <stdint.h>

// A cache line. The compiler uses the widest registers that the target has.
typedef uint32_t line __attribute__((vector_size(64), aligned(4)));
enum { WORDS = 16, AHEAD = 32 };

// One core is limited by how many lines it has on order, and the hardware stops prefetching at each page's end.
static void exchange(uint32_t *a, uint32_t *b, size_t count) {
	size_t i = 0;
	for (; i + WORDS <= count; i += WORDS) {
		line *x = (line *)(a + i), *y = (line *)(b + i), kept = *x;
		__builtin_prefetch(x + AHEAD, 1, 2);
		__builtin_prefetch(y + AHEAD, 1, 2);
		*x = *y;
		*y = kept;
	}
	for (; i < count; i++) {
		uint32_t kept = a[i];
		a[i] = b[i];
		b[i] = kept;
	}
}
*/
import "C"

import "unsafe"

// Exchange swaps the contents of two blocks of one length. It is cheaper than two copies, since
// each line is written while the read of it still has it in the cache.
func Exchange(a, b []uint32) {
	b = b[:len(a):len(b)]
	C.exchange((*C.uint32_t)(unsafe.SliceData(a)), (*C.uint32_t)(unsafe.SliceData(b)), C.size_t(len(a)))
}
