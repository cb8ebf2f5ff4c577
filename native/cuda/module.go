package cuda

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

// Image is a set of kernels in the form that each kind of device runs. kernel.h makes both from one source.
type Image struct {
	PTX  string
	Host unsafe.Pointer // a struct host_module in C memory; nil if the kernels need a GPU
}

// Module is a loaded image.
type Module struct {
	handle C.CUmodule
}

// Kernel is a function of a loaded module.
type Kernel struct {
	handle C.CUfunction
}

// Load loads the form of the image that suits the device.
func (c *Context) Load(image Image) (*Module, error) {
	data := image.Host
	if !c.Device.IsCPU() {
		data = unsafe.Pointer(C.CString(image.PTX))
		defer C.free(data)
	} else if data == nil {
		return nil, errors.New("these kernels have no host code, so they need a GPU")
	}
	var handle C.CUmodule
	if err := check("cuModuleLoadData", C.gorun_cuModuleLoadData(&handle, data)); err != nil {
		return nil, err
	}
	c.onClose(func() error { return check("cuModuleUnload", C.gorun_cuModuleUnload(handle)) })
	return &Module{handle}, nil
}

// Kernels loads the image, and finds the named kernels in it.
func (c *Context) Kernels(image Image, names ...string) (map[string]Kernel, error) {
	kernels := map[string]Kernel{}
	module, err := c.Load(image)
	for _, name := range names {
		if err == nil {
			kernels[name], err = module.Kernel(name)
		}
	}
	return kernels, err
}

// Kernel finds a kernel by name.
func (m *Module) Kernel(name string) (Kernel, error) {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	var handle C.CUfunction
	if err := check("cuModuleGetFunction", C.gorun_cuModuleGetFunction(&handle, m.handle, text)); err != nil {
		return Kernel{}, fmt.Errorf("kernel %s: %w", name, err)
	}
	return Kernel{handle}, nil
}
