package collective

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct { char bytes[128]; } nccl_id;
enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7 };

static struct {
	int (*GetVersion)(int *);
	int (*GetUniqueId)(nccl_id *);
	int (*CommInitRank)(void **, int, nccl_id, int);
	int (*CommDestroy)(void *);
	int (*AllReduce)(const void *, void *, size_t, int, int, void *, void *);
	const char *(*GetErrorString)(int);
	const char *(*GetLastError)(void *);
} nccl;

// Returns null, or why the library cannot be used.
static const char *nccl_load(const char *path) {
	void *library = dlopen(path, RTLD_NOW);
	if (!library) return dlerror();
#define NEED(name) if (!(nccl.name = dlsym(library, "nccl" #name))) return "it has no nccl" #name "; NCCL 2.13 or later is needed";
	NEED(GetVersion) NEED(GetUniqueId) NEED(CommInitRank) NEED(CommDestroy) NEED(AllReduce) NEED(GetErrorString) NEED(GetLastError)
	return NULL;
}

static int nccl_version(void) { int version = 0; nccl.GetVersion(&version); return version; }
static int nccl_unique_id(nccl_id *id) { return nccl.GetUniqueId(id); }
static int nccl_init(void **comm, int size, nccl_id id, int rank) { return nccl.CommInitRank(comm, size, id, rank); }
static int nccl_destroy(void *comm) { return nccl.CommDestroy(comm); }
static const char *nccl_error(int result) { return nccl.GetErrorString(result); }
static const char *nccl_detail(void) { return nccl.GetLastError(NULL); }
static int nccl_sum(uintptr_t send, uintptr_t receive, size_t count, void *comm, void *stream) {
	return nccl.AllReduce((void *)send, (void *)receive, count, NCCL_FLOAT32, NCCL_SUM, comm, stream);
}
*/
import "C"

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

func loadNCCL(path string) (NCCL, error) {
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	if reason := C.nccl_load(name); reason != nil {
		return NCCL{}, fmt.Errorf("%s", strings.TrimPrefix(C.GoString(reason), path+": "))
	}
	version := int(C.nccl_version())
	return NCCL{Path: path, Version: fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)}, nil
}

func checkNCCL(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	text := C.GoString(C.nccl_error(result))
	if detail := strings.TrimSpace(C.GoString(C.nccl_detail())); detail != "" {
		text += ": " + detail
	}
	return fmt.Errorf("%s: %s", call, text)
}

type ncclTransport struct {
	device *cuda.Context
	comm   unsafe.Pointer
}

func openNCCL(ctx context.Context, device *cuda.Context, store *rendezvous.Client) (transport, error) {
	if _, err := FindNCCL(); err != nil {
		return nil, err
	}
	var id C.nccl_id
	idBytes := unsafe.Slice((*byte)(unsafe.Pointer(&id)), unsafe.Sizeof(id))
	const key = "nccl/unique-id"
	if store.Rank() == 0 {
		if err := checkNCCL("ncclGetUniqueId", C.nccl_unique_id(&id)); err != nil {
			return nil, err
		}
		if err := store.Set(ctx, key, idBytes); err != nil {
			return nil, err
		}
	}
	// NCCL would wait for a missing rank without naming it. The barrier also keeps a second
	// communicator from reading the first one's ID.
	if err := store.Barrier(ctx, "nccl/ready"); err != nil {
		return nil, err
	}
	shared, err := store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	copy(idBytes, shared)
	var comm unsafe.Pointer
	if err := checkNCCL("ncclCommInitRank", C.nccl_init(&comm, C.int(store.Size()), id, C.int(store.Rank()))); err != nil {
		return nil, err
	}
	return &ncclTransport{device, comm}, nil
}

func (t *ncclTransport) allReduce(send, receive cuda.Buffer[float32]) error {
	return checkNCCL("ncclAllReduce",
		C.nccl_sum(C.uintptr_t(send.Pointer), C.uintptr_t(receive.Pointer), C.size_t(send.Len), t.comm, t.device.Stream()))
}

func (t *ncclTransport) close() error { return checkNCCL("ncclCommDestroy", C.nccl_destroy(t.comm)) }
