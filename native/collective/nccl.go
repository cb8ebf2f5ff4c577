package collective

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "nccl_binding.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/locate"
	"github.com/gorun/gorun/rendezvous"
)

// NCCL describes the library that was loaded.
type NCCL struct {
	Path    string
	Version string
}

var ncclLibrary = locate.Library{
	Name:     "NCCL",
	Variable: "GORUN_NCCL_LIB",
	Sonames:  []string{"libnccl.so.2"},
	InPython: []string{"nvidia/nccl/lib"},
	Package:  "nvidia-nccl-cu12",
}

// FindNCCL loads NCCL from $GORUN_NCCL_LIB, or else from the loader's path, or else from Python's
// nvidia-nccl package. Only the first call searches.
func FindNCCL() (NCCL, error) {
	return findNCCL()
}

var findNCCL = sync.OnceValues(func() (NCCL, error) {
	path, err := ncclLibrary.Find(loadNCCL)
	if err != nil {
		return NCCL{}, err
	}

	version := int(C.nccl_version())

	return NCCL{Path: path, Version: fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)}, nil
})

func loadNCCL(path string) error {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))

	if reason := C.nccl_load(cPath); reason != nil {
		return errors.New(C.GoString(reason))
	}

	return nil
}

// checkNCCL turns a result into an error that has the rank, NCCL's own reason, and what to do next.
func checkNCCL(rank int, what string, result C.int) error {
	if result == C.NCCL_SUCCESS {
		return nil
	}

	reason := C.GoString(C.nccl_result_text(result))
	if detail := strings.TrimSpace(C.GoString(C.nccl_last_error())); detail != "" {
		reason += ": " + detail
	}

	// NCCL has no result of its own for a full /dev/shm, which is only 64 MB in a container by default.
	advice := "set NCCL_DEBUG=INFO for NCCL's log"
	if strings.Contains(reason, "/dev/shm") {
		advice = "in a container, enlarge /dev/shm: pass docker --shm-size, or mount an emptyDir with medium: Memory"
	}

	return fmt.Errorf("%s failed on rank %d: %s; %s", what, rank, reason, advice)
}

// ncclTransport runs collectives on GPUs.
type ncclTransport struct {
	device   *cuda.Context
	comm     C.struct_nccl_comm
	watchdog *watchdog
}

func openNCCL(ctx context.Context, device *cuda.Context, store *rendezvous.Client) (transport, error) {
	if _, err := FindNCCL(); err != nil {
		return nil, err
	}

	id, err := shareUniqueID(ctx, store)
	if err != nil {
		return nil, err
	}

	comm := C.struct_nccl_comm{rank: C.int(store.Rank()), size: C.int(store.Size())}
	if err := checkNCCL(store.Rank(), "ncclCommInitRank", C.nccl_init(&comm, id)); err != nil {
		return nil, err
	}

	t := &ncclTransport{device: device, comm: comm}
	t.watchdog = startWatchdog(t, os.Stderr)

	return t, nil
}

// isPredicted reports whether this is the only real rank of a job that gorun predicts.
func isPredicted() bool {
	return os.Getenv("GORUN_PREDICT_SOCKET") != ""
}

// shareUniqueID has rank 0 make the communicator's ID, and returns it on every rank.
func shareUniqueID(ctx context.Context, store *rendezvous.Client) (C.nccl_unique_id, error) {
	const key = "nccl/unique-id"

	var id C.nccl_unique_id
	if isPredicted() {
		return id, nil
	}

	idBytes := unsafe.Slice((*byte)(unsafe.Pointer(&id)), unsafe.Sizeof(id))

	if store.Rank() == 0 {
		if err := checkNCCL(0, "ncclGetUniqueId", C.nccl_get_unique_id(&id)); err != nil {
			return id, err
		}
		if err := store.Set(ctx, key, idBytes); err != nil {
			return id, err
		}
	}

	// NCCL would wait for a missing rank without naming it, which the barrier does. The barrier
	// also keeps a second communicator from reading the first one's ID.
	if err := store.Barrier(ctx, "nccl/ready"); err != nil {
		return id, err
	}

	shared, err := store.Get(ctx, key)
	copy(idBytes, shared)

	return id, err
}

func (t *ncclTransport) check(what string, result C.int) error {
	return checkNCCL(int(t.comm.rank), what, result)
}

func (t *ncclTransport) do(operation Operation, send, receive cuda.Buffer[float32]) error {
	if err := t.watchdog.beginCall(); err != nil {
		return err
	}
	result := C.nccl_enqueue(t.comm, C.enum_nccl_operation(operation),
		C.uintptr_t(send.Pointer), C.uintptr_t(receive.Pointer), C.size_t(send.Len), t.device.Stream())
	t.watchdog.endCall()

	err := t.check(callNames[operation], result)
	if err == nil || result == C.NCCL_INVALID_ARGUMENT { // the one error that leaves the communicator usable
		return err
	}

	return t.watchdog.fail(err)
}

func (t *ncclTransport) close() error {
	if err := t.watchdog.stop(); err != nil {
		return err // the communicator was aborted, which also freed it
	}

	return t.check("ncclCommDestroy", C.nccl_destroy(t.comm))
}

// The remaining methods are for the watchdog.

func (t *ncclTransport) asyncError() error {
	return t.check("an NCCL collective", C.nccl_async_error(t.comm))
}

func (t *ncclTransport) markFailed(err error) {
	t.device.Fail(err)
}

func (t *ncclTransport) abort() {
	C.nccl_abort(t.comm) // its own error would only hide the one that led here
}
