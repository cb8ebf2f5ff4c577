package cuda

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// Device describes one visible device.
type Device struct {
	Name string `json:"name"`
	// UUID is spelled as in NVML and CUDA_VISIBLE_DEVICES: GPU-xxxxxxxx-..., or MIG-xxxxxxxx-... for a MIG instance.
	UUID   string `json:"uuid"`
	Memory int64  `json:"memory_bytes"`
	// PCIBusID is empty for a device that is on no bus.
	PCIBusID string `json:"pci_bus_id"`
}

// IsCPU reports whether the device is the CPU driver's.
func (d Device) IsCPU() bool {
	return strings.HasPrefix(d.Name, "gorun CPU")
}

// IsMIG reports whether the device is a MIG instance, which is a partition of a GPU. The driver
// says so only in the name, as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
func (d Device) IsMIG() bool {
	return slices.Contains(strings.Fields(d.Name), "MIG")
}

// Devices initialises the driver, and lists the visible devices by ordinal.
func Devices() ([]Device, error) {
	if err := initialize(); err != nil {
		return nil, err
	}

	var count C.int
	if err := check("cuDeviceGetCount", C.gorun_cuDeviceGetCount(&count)); err != nil {
		return nil, err
	}

	devices := make([]Device, count)
	for ordinal := range devices {
		handle, err := deviceHandle(ordinal)
		if err != nil {
			return nil, err
		}

		devices[ordinal], err = describe(handle)
		if err != nil {
			return nil, err
		}
	}

	return devices, nil
}

// CanAccessPeer reports whether one device can map the memory of another, as [Import] needs. Both
// are given by ordinal. A device can always map its own memory. The call creates no context.
func CanAccessPeer(ordinal, peerOrdinal int) (bool, error) {
	device, err := deviceHandle(ordinal)
	if err != nil {
		return false, err
	}

	peer, err := deviceHandle(peerOrdinal)
	if err != nil {
		return false, err
	}
	if device == peer {
		return true, nil // the driver would say no, since a device is not its own peer
	}

	var canAccess C.int
	err = check("cuDeviceCanAccessPeer", C.gorun_cuDeviceCanAccessPeer(&canAccess, device, peer))

	return canAccess != 0, err
}

// deviceHandle initialises the driver, and returns the device that has this ordinal.
func deviceHandle(ordinal int) (C.CUdevice, error) {
	if err := initialize(); err != nil {
		return 0, err
	}

	var handle C.CUdevice
	err := check("cuDeviceGet", C.gorun_cuDeviceGet(&handle, C.int(ordinal)))

	return handle, err
}

func describe(handle C.CUdevice) (Device, error) {
	var (
		name   [256]C.char
		uuid   C.CUuuid
		memory C.size_t
	)
	err := errors.Join(
		check("cuDeviceGetName", C.gorun_cuDeviceGetName(&name[0], C.int(len(name)), handle)),
		check("cuDeviceGetUuid", C.gorun_cuDeviceGetUuid_v2(&uuid, handle)),
		check("cuDeviceTotalMem", C.gorun_cuDeviceTotalMem_v2(&memory, handle)),
	)
	if err != nil {
		return Device{}, err
	}

	// This fails for a device that is on no bus, and leaves the text empty.
	var bus [32]C.char
	C.gorun_cuDeviceGetPCIBusId(&bus[0], C.int(len(bus)), handle)

	device := Device{Name: C.GoString(&name[0]), Memory: int64(memory), PCIBusID: C.GoString(&bus[0])}
	device.UUID = device.spellUUID(C.GoBytes(unsafe.Pointer(&uuid), C.sizeof_CUuuid))

	return device, nil
}

// spellUUID writes the device's 16 bytes of UUID as NVML does. For a MIG instance the driver gives
// the instance's own UUID, which names nothing under the prefix of a whole GPU.
func (d Device) spellUUID(id []byte) string {
	prefix := "GPU"
	if d.IsMIG() {
		prefix = "MIG"
	}

	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
