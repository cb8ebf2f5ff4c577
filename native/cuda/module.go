package cuda

// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

// Image is a set of kernels, compiled for each kind of device. The macros of kernel.h make both
// forms from one source.
type Image struct {
	// PTX is what a GPU loads.
	PTX string
	// Host is what the CPU driver loads: a struct host_module in C memory. It is nil if the kernels need a GPU.
	Host unsafe.Pointer
}

// Module is a loaded image.
type Module struct {
	handle C.CUmodule
}

// Kernel is a function of a loaded module.
type Kernel struct {
	handle C.CUfunction
}

// Load loads the form of the image that suits the device. The module lives until the context is closed.
func (c *Context) Load(image Image) (*Module, error) {
	if c.Device.IsCPU() {
		if image.Host == nil {
			return nil, errors.New("these kernels have no host code, so they need a GPU")
		}

		return c.loadModule(image.Host)
	}

	ptx := unsafe.Pointer(C.CString(image.PTX))
	defer C.free(ptx)

	return c.loadModule(ptx)
}

func (c *Context) loadModule(data unsafe.Pointer) (*Module, error) {
	var handle C.CUmodule
	if err := check("cuModuleLoadData", C.gorun_cuModuleLoadData(&handle, data)); err != nil {
		return nil, err
	}
	c.onClose(func() error {
		return check("cuModuleUnload", C.gorun_cuModuleUnload(handle))
	})

	return &Module{handle: handle}, nil
}

// Kernels loads the image, and returns the named kernels by name.
func (c *Context) Kernels(image Image, names ...string) (map[string]Kernel, error) {
	kernels := map[string]Kernel{}

	module, err := c.Load(image)
	if err != nil {
		return kernels, err
	}

	for _, name := range names {
		kernels[name], err = module.Kernel(name)
		if err != nil {
			return kernels, err
		}
	}

	return kernels, nil
}

// Kernel finds a kernel by name.
func (m *Module) Kernel(name string) (Kernel, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))

	var handle C.CUfunction
	if err := check("cuModuleGetFunction", C.gorun_cuModuleGetFunction(&handle, m.handle, cName)); err != nil {
		return Kernel{}, fmt.Errorf("kernel %s: %w", name, err)
	}

	return Kernel{handle: handle}, nil
}
