/* A PMI-1 client library, which Open MPI 4 can be made to load in place of Flux's. It speaks to gorun
 * over $PMI_FD. Open MPI calls it from one thread at a time. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default"))) int

enum {
  PMI_SUCCESS = 0,
  PMI_FAIL = -1,
  NAME_MAX_LENGTH = 256,
  KEY_MAX_LENGTH = 64,
  VALUE_MAX_LENGTH = 1024
};

static FILE *replies;
static char *reply;
static size_t reply_room;

static int setting(const char *variable) {
  return getenv(variable) ? atoi(getenv(variable)) : -1;
}

__attribute__((format(printf, 1, 2))) static int ask(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int written = replies ? vdprintf(fileno(replies), format, arguments) : -1;
  va_end(arguments);
  if (written < 0 || getline(&reply, &reply_room, replies) <= 0) {
    return PMI_FAIL;
  }
  reply[strcspn(reply, "\n")] = '\0';
  const char *code = strstr(reply, " rc=");
  return code && atoi(code + 4) ? PMI_FAIL : PMI_SUCCESS;
}

static int give(int *to, int value) {
  *to = value;
  return value < 0 ? PMI_FAIL : PMI_SUCCESS;
}

static int give_text(char *to, int room, const char *text) {
  return snprintf(to, (size_t)room, "%s", text) < room ? PMI_SUCCESS : PMI_FAIL;
}

EXPORT PMI_Init(int *spawned) {
  *spawned = 0;
  if (!replies) {
    replies = fdopen(setting("PMI_FD"), "r");
  }
  return ask("cmd=init pmi_version=1 pmi_subversion=1\n");
}

EXPORT PMI_Initialized(int *initialized) {
  return give(initialized, replies != NULL);
}

EXPORT PMI_Finalize(void) {
  return ask("cmd=finalize\n");
}

EXPORT PMI_Barrier(void) {
  return ask("cmd=barrier_in\n");
}

EXPORT PMI_Abort(int code, const char *message) {
  ask("cmd=abort exitcode=%d\n", code); /* no reply comes: gorun ends the job */
  exit(code);
}

EXPORT PMI_Get_rank(int *rank) {
  return give(rank, setting("PMI_RANK"));
}

EXPORT PMI_Get_size(int *size) {
  return give(size, setting("PMI_SIZE"));
}

EXPORT PMI_Get_universe_size(int *size) {
  return PMI_Get_size(size);
}

EXPORT PMI_Get_appnum(int *number) {
  return give(number, 0);
}

EXPORT PMI_Get_clique_size(int *size) {
  return give(size, setting("MPI_LOCALNRANKS"));
}

EXPORT PMI_Get_clique_ranks(int *ranks, int room) {
  if (room < setting("MPI_LOCALNRANKS")) {
    return PMI_FAIL;
  }
  for (int i = 0; i < setting("MPI_LOCALNRANKS"); i++) {
    ranks[i] = setting("PMI_RANK") - setting("MPI_LOCALRANKID") + i;
  }
  return PMI_SUCCESS;
}

EXPORT PMI_KVS_Get_my_name(char *name, int room) {
  return give_text(name, room, "gorun");
}

EXPORT PMI_KVS_Get_name_length_max(int *length) {
  return give(length, NAME_MAX_LENGTH);
}

EXPORT PMI_KVS_Get_key_length_max(int *length) {
  return give(length, KEY_MAX_LENGTH);
}

EXPORT PMI_KVS_Get_value_length_max(int *length) {
  return give(length, VALUE_MAX_LENGTH);
}

EXPORT PMI_KVS_Commit(const char *name) {
  return PMI_SUCCESS;
}

EXPORT PMI_KVS_Put(const char *name, const char *key, const char *value) {
  return ask("cmd=put kvsname=%s key=%s value=%s\n", name, key, value);
}

EXPORT PMI_KVS_Get(const char *name, const char *key, char *value, int room) {
  if (ask("cmd=get kvsname=%s key=%s\n", name, key) || !strstr(reply, " value=")) {
    return PMI_FAIL;
  }
  return give_text(value, room, strstr(reply, " value=") + strlen(" value="));
}
