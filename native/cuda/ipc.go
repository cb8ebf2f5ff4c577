package cuda

// #include "binding.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// ShareableBytes is the least that a buffer for [Export] should take. A GPU packs smaller ones
// together and shares the whole pack, and the CPU driver refuses them.
const ShareableBytes = 2 << 20

// Export returns a handle by which another process on this node can [Import] what [Alloc] returned.
func Export[T Element](buffer Buffer[T]) ([]byte, error) {
	var handle C.CUipcMemHandle
	err := check("cuIpcGetMemHandle", C.gorun_cuIpcGetMemHandle(&handle, C.CUdeviceptr(buffer.Pointer)))
	return C.GoBytes(unsafe.Pointer(&handle), C.sizeof_CUipcMemHandle), err
}

// Import maps another process's buffer of count elements, until [Unimport]. That must come before its owner frees it.
func Import[T Element](exported []byte, count int) (Buffer[T], error) {
	if len(exported) != C.sizeof_CUipcMemHandle {
		return Buffer[T]{}, fmt.Errorf("%d bytes are no handle from Export", len(exported))
	}
	var pointer C.CUdeviceptr
	handle := *(*C.CUipcMemHandle)(unsafe.Pointer(&exported[0]))
	err := check("cuIpcOpenMemHandle", C.gorun_cuIpcOpenMemHandle_v2(&pointer, handle, C.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
	return Buffer[T]{Pointer(pointer), count}, err
}

// Unimport unmaps what [Import] returned.
func Unimport[T Element](buffer Buffer[T]) error {
	return check("cuIpcCloseMemHandle", C.gorun_cuIpcCloseMemHandle(C.CUdeviceptr(buffer.Pointer)))
}

// Signal has the current stream write a value to one of the cells, after its work so far.
func (c *Context) Signal(cells Buffer[uint32], cell int, value uint32) error {
	at := C.CUdeviceptr(cells.Slice(cell, cell+1).Pointer)
	return check("cuStreamWriteValue32", C.gorun_cuStreamWriteValue32_v2(c.stream, at, C.cuuint32_t(value), 0))
}

// AwaitSignal makes the current stream's later work wait until the cell has counted up to the value,
// wrapping if need be. The host does not wait.
func (c *Context) AwaitSignal(cells Buffer[uint32], cell int, value uint32) error {
	at := C.CUdeviceptr(cells.Slice(cell, cell+1).Pointer)
	return check("cuStreamWaitValue32", C.gorun_cuStreamWaitValue32_v2(c.stream, at, C.cuuint32_t(value), C.CU_STREAM_WAIT_VALUE_GEQ))
}
