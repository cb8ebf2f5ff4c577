/* A libcuda.so.1 that runs kernels on the CPU: the state that its files share.
 *
 * Device memory is host memory, and each process has its devices to itself. */
#ifndef GORUN_DRIVER_H
#define GORUN_DRIVER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../cuda/activity.h"
#include "../cuda/cuda_functions.h"
#include "../cuda/kernel.h"
#include "machine.h"

CUDA_FUNCTIONS(CUDA_EXPORT, CUDA_EXPORT_TWINS)
CUDA_LATER_FUNCTIONS(CUDA_EXPORT)

#define TRY(call)              \
  do {                         \
    CUresult tried = (call);   \
    if (tried != CUDA_SUCCESS) \
      return tried;            \
  } while (0)

/* Defines symbol_ptsz, in which a null `stream` is the calling thread's own. */
#define PER_THREAD_TWIN(symbol, parameters, arguments) \
  CUresult symbol##_ptsz parameters {                  \
    if (!stream)                                       \
      stream = CU_STREAM_PER_THREAD;                   \
    return symbol arguments;                           \
  }

/* Guards contexts, the lists of streams and all memory records. Never held while work runs. */
extern pthread_mutex_t driver_lock;

/* Contexts are never freed, so a stale handle finds `active` false instead of freed memory. */
struct CUctx_st {
  CUdevice device;
  atomic_bool active;
  int retained;
  CUstream legacy, streams;
  CUcontext next;
};

/* device.c */
CUresult check_device(CUdevice device);
CUresult current_context(CUcontext *context);
/* Both need driver_lock. Taking fails past the device's capacity. */
CUresult take_capacity(CUdevice device, uint64_t bytes);
void return_capacity(CUdevice device, uint64_t bytes);

/* memory.c. Needs driver_lock. */
void free_memory_of(CUcontext context);
/* Gives the descriptor, which stays the allocation's, of a file that holds one of more than 1 MiB. */
CUresult share_memory(CUdeviceptr pointer, int *fd, uint64_t *bytes);

static inline uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/* pool.c. A synchronisation returns what each pool holds above its threshold. */
void release_pools(void);
/* Frees a pool's allocation at once. False if the pointer is not one. */
bool free_pooled(CUdeviceptr pointer);

/* One piece of a stream's work. Events and graphs are expressed as kernels too. */
struct work {
  struct work *next;
  struct host_kernel kernel;
  long threads;
  CUgraphNodeType type; /* in a graph, where a piece of work is a node */
  _Alignas(16) char args[];
};

struct CUgraph_st {
  atomic_int references; /* the handle, executables made from it, and queued launches */
  struct work *first, **last;
};

struct CUstream_st {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  atomic_int pending; /* work queued or running; written under lock */
  struct work *first, **last;
  bool has_worker, blocking;
  atomic_bool destroyed;
  _Atomic(CUgraph) capture;
  CUstreamCaptureMode capture_mode;
  atomic_bool capture_failed;
  CUcontext context;
  const void *thread; /* whose own stream it is, or null */
  uint32_t number;    /* as traces show it */
  CUstream next;
};

/* stream.c */
CUresult resolve_stream(CUstream *stream);
CUresult submit(CUstream stream, const struct host_kernel *kernel, long threads, const void *args);
/* Waits for a context's streams: all of them, or those that the null stream waits for. */
void drain_context(CUcontext context, bool blocking_only);

/* recording.c. Like submit, for work that a trace shows: `call` is the function that was called. */
CUresult submit_shown(const char *call, enum activity_kind kind, uint64_t bytes, CUstream stream,
                      const struct host_kernel *kernel, long threads, const void *args);
/* Shows a call that submitted nothing. `start` is what recording_start returned. */
int64_t recording_start(void);
void record_call(const char *call, int64_t start);

/* graph.c. Fails, and spoils the capture, if a call that is unsafe during one is made now. */
CUresult check_no_capture(CUstream stream);

/* graph_memory.c. A node that allocates owns its host memory for as long as its graph lives. */
struct memory_node {
  void *memory;
  uint64_t bytes;
  CUdevice device;
};

CUresult capture_memory_node(CUstream stream, CUgraphNodeType type, CUdeviceptr *pointer, uint64_t bytes);
/* Grows the device's graph memory to the most that the graph holds at once. */
CUresult back_graph(CUgraph graph);

#endif
