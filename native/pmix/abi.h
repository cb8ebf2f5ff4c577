/* The part of PMIx's binary interface that a server needs, so that gorun builds without OpenPMIx's headers. It has not
 * changed since OpenPMIx 3. tests/peers compares it with the real headers. */
#ifndef GORUN_PMIX_ABI_H
#define GORUN_PMIX_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
  PMIX_MAX_NSLEN = 255,
  PMIX_MAX_KEYLEN = 511,
};

/* Statuses. */
enum {
  PMIX_SUCCESS = 0,
  PMIX_ERROR = -1,
  PMIX_ERR_NOT_FOUND = -46,
  PMIX_ERR_NOT_SUPPORTED = -47,
  PMIX_OPERATION_SUCCEEDED = -157, /* done already, so no callback will follow */
};

/* The types of a value. */
enum {
  PMIX_BOOL = 1,
  PMIX_STRING = 3,
  PMIX_SIZE = 4,
  PMIX_INT = 6,
  PMIX_UINT16 = 13,
  PMIX_UINT32 = 14,
  PMIX_PROC = 22,
  PMIX_INFO = 24,
  PMIX_BYTE_OBJECT = 27,
  PMIX_PERSIST = 30,
  PMIX_DATA_ARRAY = 39,
  PMIX_PROC_RANK = 40,
};

enum {
  PMIX_PERSIST_FIRST_READ = 1,
  PMIX_GROUP_CONSTRUCT = 0,
};

/* Ranks from here up stand for sets, such as all of a job's. */
#define PMIX_RANK_VALID (UINT32_MAX - 50)

typedef struct {
  char nspace[PMIX_MAX_NSLEN + 1];
  uint32_t rank;
} pmix_proc_t;

typedef struct {
  char *bytes;
  size_t size;
} pmix_byte_object_t;

typedef struct {
  uint16_t type;
  size_t size;
  void *array;
} pmix_data_array_t;

typedef struct {
  uint16_t type;
  void *data[3]; /* a union, whose largest member has this size */
} pmix_value_t;

typedef struct {
  char key[PMIX_MAX_KEYLEN + 1];
  uint32_t flags;
  pmix_value_t value;
} pmix_info_t;

typedef struct {
  pmix_proc_t proc;
  char key[PMIX_MAX_KEYLEN + 1];
  pmix_value_t value;
} pmix_pdata_t;

/* The functions that the library calls in its host. A null one is not supported. */
typedef struct {
  void *client_connected, *client_finalized, *abort, *fence_nb, *direct_modex;
  void *publish, *lookup, *unpublish, *spawn, *connect, *disconnect;
  void *register_events, *deregister_events, *listener, *notify_event, *query, *tool_connected, *log, *allocate;
  void *job_control, *monitor, *get_credential, *validate_credential, *iof_pull, *push_stdin, *group;
  void *later_additions[32]; /* the library copies as much of the table as its own version has */
} pmix_server_module_t;

#endif
