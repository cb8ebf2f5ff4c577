/* A PMI-1 client library, which Open MPI 4 can be made to load in place of Flux's.
 *
 * It talks to gorun over the descriptor in PMI_FD: each request is one line, and so is its reply. What the environment
 * already says, such as the rank, needs no request. Open MPI calls it from one thread at a time. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

enum {
  PMI_SUCCESS = 0,
  PMI_FAIL = -1,
};

enum {
  NAME_MAX_LENGTH = 256,
  KEY_MAX_LENGTH = 64,
  VALUE_MAX_LENGTH = 1024,
};

static FILE *connection; /* null before PMI_Init; it buffers only the replies */
static char *reply;      /* the latest reply, in a buffer that getline owns */
static size_t reply_capacity;

/* Returns an environment variable's value as a number, or -1 if it is unset. */
static int number_from(const char *variable) {
  const char *text = getenv(variable);
  return text ? atoi(text) : -1;
}

/* Returns the rest of the latest reply after a marker such as " rc=", or null if it has none. */
static const char *reply_after(const char *marker) {
  const char *found = strstr(reply, marker);
  return found ? found + strlen(marker) : NULL;
}

/* Sends a request and reads its reply. Fails if the connection does, or if the reply has an error code. */
__attribute__((format(printf, 1, 2))) static int request(const char *format, ...) {
  if (!connection) {
    return PMI_FAIL;
  }

  va_list arguments;
  va_start(arguments, format);
  int written = vdprintf(fileno(connection), format, arguments);
  va_end(arguments);
  if (written < 0) {
    return PMI_FAIL;
  }

  if (getline(&reply, &reply_capacity, connection) <= 0) {
    return PMI_FAIL;
  }
  reply[strcspn(reply, "\n")] = '\0';

  const char *code = reply_after(" rc=");
  return code && atoi(code) != 0 ? PMI_FAIL : PMI_SUCCESS;
}

/* Stores a result for the caller. A negative one, which comes from an unset variable, is a failure. */
static int return_number(int *result, int value) {
  *result = value;
  return value < 0 ? PMI_FAIL : PMI_SUCCESS;
}

/* Stores a result for the caller, and fails if it does not fit. */
static int return_text(char *result, int capacity, const char *text) {
  int length = snprintf(result, (size_t)capacity, "%s", text);
  return length < capacity ? PMI_SUCCESS : PMI_FAIL;
}

EXPORT int PMI_Init(int *spawned) {
  *spawned = 0;
  if (!connection) {
    connection = fdopen(number_from("PMI_FD"), "r");
  }
  return request("cmd=init pmi_version=1 pmi_subversion=1\n");
}

EXPORT int PMI_Initialized(int *initialized) {
  return return_number(initialized, connection != NULL);
}

EXPORT int PMI_Finalize(void) {
  return request("cmd=finalize\n");
}

EXPORT int PMI_Barrier(void) {
  return request("cmd=barrier_in\n");
}

EXPORT int PMI_Abort(int code, const char *message) {
  request("cmd=abort exitcode=%d\n", code); /* no reply comes: gorun ends the job */
  exit(code);
}

EXPORT int PMI_Get_rank(int *rank) {
  return return_number(rank, number_from("PMI_RANK"));
}

EXPORT int PMI_Get_size(int *size) {
  return return_number(size, number_from("PMI_SIZE"));
}

EXPORT int PMI_Get_universe_size(int *size) {
  return PMI_Get_size(size);
}

EXPORT int PMI_Get_appnum(int *number) {
  if (request("cmd=get_appnum\n") != PMI_SUCCESS) {
    return PMI_FAIL;
  }

  const char *text = reply_after(" appnum=");
  return return_number(number, text ? atoi(text) : -1);
}

/* A clique is the ranks of one node. */
EXPORT int PMI_Get_clique_size(int *size) {
  return return_number(size, number_from("MPI_LOCALNRANKS"));
}

/* gorun numbers a node's ranks consecutively. */
EXPORT int PMI_Get_clique_ranks(int *ranks, int capacity) {
  int count = number_from("MPI_LOCALNRANKS");
  if (capacity < count) {
    return PMI_FAIL;
  }

  int first = number_from("PMI_RANK") - number_from("MPI_LOCALRANKID");
  for (int i = 0; i < count; i++) {
    ranks[i] = first + i;
  }
  return PMI_SUCCESS;
}

EXPORT int PMI_KVS_Get_my_name(char *name, int capacity) {
  return return_text(name, capacity, "gorun");
}

EXPORT int PMI_KVS_Get_name_length_max(int *length) {
  return return_number(length, NAME_MAX_LENGTH);
}

EXPORT int PMI_KVS_Get_key_length_max(int *length) {
  return return_number(length, KEY_MAX_LENGTH);
}

EXPORT int PMI_KVS_Get_value_length_max(int *length) {
  return return_number(length, VALUE_MAX_LENGTH);
}

/* Each put is sent at once, so there is nothing to commit. */
EXPORT int PMI_KVS_Commit(const char *name) {
  return PMI_SUCCESS;
}

EXPORT int PMI_KVS_Put(const char *name, const char *key, const char *value) {
  return request("cmd=put kvsname=%s key=%s value=%s\n", name, key, value);
}

EXPORT int PMI_KVS_Get(const char *name, const char *key, char *value, int capacity) {
  if (request("cmd=get kvsname=%s key=%s\n", name, key) != PMI_SUCCESS) {
    return PMI_FAIL;
  }

  const char *found = reply_after(" value=");
  if (!found) {
    return PMI_FAIL;
  }
  return return_text(value, capacity, found);
}
