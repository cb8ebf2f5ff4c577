/* The NVML types and functions that the C libraries use, so that building needs no CUDA toolkit.
 * `make check-headers` compares them with NVIDIA's own header. */
#ifndef GORUN_NVML_FUNCTIONS_H
#define GORUN_NVML_FUNCTIONS_H

#ifndef NVML_API_VERSION /* NVIDIA's nvml.h, when it checks this table, supplies the types. */
typedef enum {
  NVML_SUCCESS = 0,
  NVML_ERROR_INVALID_ARGUMENT = 2,
  NVML_ERROR_NOT_SUPPORTED = 3,
  NVML_ERROR_NOT_FOUND = 6,
  NVML_ERROR_INSUFFICIENT_SIZE = 7,
  NVML_ERROR_FUNCTION_NOT_FOUND = 13,
  NVML_ERROR_UNKNOWN = 999,
} nvmlReturn_t;

typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
} nvmlMemory_t;

typedef struct {
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
} nvmlMemory_v2_t;

typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
} nvmlProcessInfo_v1_t;

typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId;
  unsigned computeInstanceId;
} nvmlProcessInfo_t;

typedef struct {
  unsigned pid;
  unsigned long long timeStamp; /* microseconds of the wall clock */
  unsigned smUtil;
  unsigned memUtil;
  unsigned encUtil;
  unsigned decUtil;
} nvmlProcessUtilizationSample_t;
#endif

/* A row is F(symbol, parameters). Every function returns an nvmlReturn_t. */
#define NVML_FUNCTIONS(F)                                                                                             \
  F(nvmlInit_v2, (void))                                                                                              \
  F(nvmlInitWithFlags, (unsigned flags))                                                                              \
  F(nvmlShutdown, (void))                                                                                             \
  F(nvmlDeviceGetCount_v2, (unsigned *count))                                                                         \
  F(nvmlDeviceGetHandleByIndex_v2, (unsigned index, nvmlDevice_t *device))                                            \
  F(nvmlDeviceGetHandleByUUID, (const char *uuid, nvmlDevice_t *device))                                              \
  F(nvmlDeviceGetIndex, (nvmlDevice_t device, unsigned *index))                                                       \
  F(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, (nvmlDevice_t instance, nvmlDevice_t * device))                     \
  F(nvmlDeviceGetUUID, (nvmlDevice_t device, char *uuid, unsigned size))                                              \
  F(nvmlDeviceGetMemoryInfo, (nvmlDevice_t device, nvmlMemory_t * memory))                                            \
  F(nvmlDeviceGetMemoryInfo_v2, (nvmlDevice_t device, nvmlMemory_v2_t * memory))                                      \
  F(nvmlDeviceGetComputeRunningProcesses_v3, (nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes))    \
  F(nvmlDeviceGetMPSComputeRunningProcesses_v3, (nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)) \
  F(nvmlDeviceGetProcessUtilization,                                                                                  \
    (nvmlDevice_t device, nvmlProcessUtilizationSample_t * samples, unsigned *count, unsigned long long since))

/* A struct with a function pointer for each row. */
#define NVML_POINTER(symbol, parameters) nvmlReturn_t(*symbol) parameters;

struct nvml_library {
  NVML_FUNCTIONS(NVML_POINTER)
};

/* Prototypes, for a library that exports these symbols: NVML_FUNCTIONS(NVML_EXPORT). */
#define NVML_EXPORT(symbol, parameters) __attribute__((visibility("default"))) nvmlReturn_t symbol parameters;

#endif
