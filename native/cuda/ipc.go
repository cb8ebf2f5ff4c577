package cuda

// #include "binding.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// ShareableBytes is the smallest size of a buffer for [Export]. A GPU packs smaller buffers together
// and shares the whole pack, and the CPU driver refuses them.
const ShareableBytes = 2 << 20

// Export returns a CUDA IPC handle, with which another process on this node can [Import] the buffer.
// The buffer must be a whole one from [Alloc].
func Export[T Element](buffer Buffer[T]) ([]byte, error) {
	var handle C.CUipcMemHandle
	err := check("cuIpcGetMemHandle", C.gorun_cuIpcGetMemHandle(&handle, buffer.start()))

	return C.GoBytes(unsafe.Pointer(&handle), C.sizeof_CUipcMemHandle), err
}

// Import maps another process's buffer of count elements. Call [Unimport] before its owner frees it.
// If the buffer is on another device, [CanAccessPeer] must hold for the two.
func Import[T Element](exported []byte, count int) (Buffer[T], error) {
	if len(exported) != C.sizeof_CUipcMemHandle {
		return Buffer[T]{}, fmt.Errorf("a handle from Export has %d bytes, and this has %d",
			C.sizeof_CUipcMemHandle, len(exported))
	}
	handle := *(*C.CUipcMemHandle)(unsafe.Pointer(&exported[0]))

	var pointer C.CUdeviceptr
	result := C.gorun_cuIpcOpenMemHandle_v2(&pointer, handle, C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)

	return Buffer[T]{Pointer: Pointer(pointer), Len: count}, check("cuIpcOpenMemHandle", result)
}

// Unimport unmaps what [Import] returned.
func Unimport[T Element](buffer Buffer[T]) error {
	return check("cuIpcCloseMemHandle", C.gorun_cuIpcCloseMemHandle(buffer.start()))
}

// Signal queues a write of the value to cells[cell], after the current stream's work so far.
func (c *Context) Signal(cells Buffer[uint32], cell int, value uint32) error {
	address := cells.Slice(cell, cell+1).start()

	return check("cuStreamWriteValue32", C.gorun_cuStreamWriteValue32_v2(c.stream, address, C.cuuint32_t(value), 0))
}

// AwaitSignal makes the current stream's later work wait until cells[cell] is at least the value.
// The comparison allows for a counter that wraps around. The host does not wait.
func (c *Context) AwaitSignal(cells Buffer[uint32], cell int, value uint32) error {
	address := cells.Slice(cell, cell+1).start()
	result := C.gorun_cuStreamWaitValue32_v2(c.stream, address, C.cuuint32_t(value), C.CU_STREAM_WAIT_VALUE_GEQ)

	return check("cuStreamWaitValue32", result)
}
