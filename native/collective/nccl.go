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
	int (*ReduceScatter)(const void *, void *, size_t, int, int, void *, void *);
	int (*Broadcast)(const void *, void *, size_t, int, int, void *, void *);
	int (*AllGather)(const void *, void *, size_t, int, void *, void *);
	int (*Send)(const void *, size_t, int, int, void *, void *);
	int (*Recv)(void *, size_t, int, int, void *, void *);
	int (*GroupStart)(void), (*GroupEnd)(void);
	const char *(*GetErrorString)(int);
	const char *(*GetLastError)(void *);
} nccl;

// Returns null, or why the library cannot be used.
static const char *nccl_load(const char *path) {
	void *library = dlopen(path, RTLD_NOW);
	if (!library) return dlerror();
#define NEED(name) if (!(nccl.name = dlsym(library, "nccl" #name))) return "it has no nccl" #name "; NCCL 2.13 or later is needed";
	NEED(GetVersion) NEED(GetUniqueId) NEED(CommInitRank) NEED(CommDestroy) NEED(AllReduce) NEED(GetErrorString) NEED(GetLastError)
	NEED(ReduceScatter) NEED(Broadcast) NEED(AllGather) NEED(Send) NEED(Recv) NEED(GroupStart) NEED(GroupEnd)
	return NULL;
}

static int nccl_version(void) { int version = 0; nccl.GetVersion(&version); return version; }
static int nccl_unique_id(nccl_id *id) { return nccl.GetUniqueId(id); }
static int nccl_init(void **comm, int size, nccl_id id, int rank) { return nccl.CommInitRank(comm, size, id, rank); }
static int nccl_destroy(void *comm) { return nccl.CommDestroy(comm); }
static const char *nccl_error(int result) { return nccl.GetErrorString(result); }
static const char *nccl_detail(void) { return nccl.GetLastError(NULL); }

// All-to-all and send-receive are made of sends and receives, which NCCL runs together as a group.
static int nccl_pairs(int to_all, float *send, float *receive, size_t sent, int rank, int size, void *comm, void *stream) {
	size_t count = to_all ? sent / size : sent;
	int result = nccl.GroupStart();
	for (int i = 0; !result && i < (to_all ? size : 1); i++) {
		result = nccl.Send(send + i * count, count, NCCL_FLOAT32, to_all ? i : (rank + 1) % size, comm, stream);
		if (!result) result = nccl.Recv(receive + i * count, count, NCCL_FLOAT32, to_all ? i : (rank + size - 1) % size, comm, stream);
	}
	int ended = nccl.GroupEnd();
	return result ? result : ended;
}

enum { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, ALL_TO_ALL }; // as Operation

static int nccl_do(int operation, uintptr_t from, uintptr_t to, size_t sent, int rank, int size, void *comm, void *stream) {
	float *send = (float *)from, *receive = (float *)to;
	switch (operation) {
	case ALL_REDUCE: return nccl.AllReduce(send, receive, sent, NCCL_FLOAT32, NCCL_SUM, comm, stream);
	case ALL_GATHER: return nccl.AllGather(send, receive, sent, NCCL_FLOAT32, comm, stream);
	case REDUCE_SCATTER: return nccl.ReduceScatter(send, receive, sent / size, NCCL_FLOAT32, NCCL_SUM, comm, stream);
	case BROADCAST: return nccl.Broadcast(send, receive, sent, NCCL_FLOAT32, 0, comm, stream);
	default: return nccl_pairs(operation == ALL_TO_ALL, send, receive, sent, rank, size, comm, stream);
	}
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/locate"
	"github.com/gorun/gorun/rendezvous"
)

// NCCL is the library that was loaded.
type NCCL struct {
	Path    string
	Version string
}

// FindNCCL loads NCCL from $GORUN_NCCL_LIB, or else the loader's path, or else Python's nvidia-nccl package.
func FindNCCL() (NCCL, error) { return findNCCL() }

var findNCCL = sync.OnceValues(func() (NCCL, error) {
	path, err := locate.Library{
		Name: "NCCL", Variable: "GORUN_NCCL_LIB", Sonames: []string{"libnccl.so.2"}, InPython: []string{"nvidia/nccl/lib"}, Package: "nvidia-nccl-cu12",
	}.Find(func(path string) error {
		name := C.CString(path)
		defer C.free(unsafe.Pointer(name))
		if reason := C.nccl_load(name); reason != nil {
			return errors.New(C.GoString(reason))
		}
		return nil
	})
	if err != nil {
		return NCCL{}, err
	}
	version := int(C.nccl_version())
	return NCCL{Path: path, Version: fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)}, nil
})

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
	device     *cuda.Context
	comm       unsafe.Pointer
	rank, size int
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
	return &ncclTransport{device, comm, store.Rank(), store.Size()}, nil
}

func (t *ncclTransport) do(operation Operation, send, receive cuda.Buffer[float32]) error {
	return checkNCCL(callNames[operation], C.nccl_do(C.int(operation), C.uintptr_t(send.Pointer), C.uintptr_t(receive.Pointer), C.size_t(send.Len),
		C.int(t.rank), C.int(t.size), t.comm, t.device.Stream()))
}

func (t *ncclTransport) close() error { return checkNCCL("ncclCommDestroy", C.nccl_destroy(t.comm)) }
