/* The file in GORUN_CPU_DEVICE_DIR through which processes share devices. The driver and its NVML both map it.
 *
 * Each process owns one slot, and holds a file lock to show that it is alive. Nothing else is ever locked, so a process
 * that is killed or stopped at any instruction blocks nobody. All zeroes is a machine that nobody uses. */
#ifndef GORUN_CPUDRIVER_DEVICE_FILE_H
#define GORUN_CPUDRIVER_DEVICE_FILE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "../machine.h"

/* A change of layout needs a new name. */
#define DEVICE_FILE_NAME "cpu-devices.v1"

enum {
  DEVICE_FILE_SLOTS = 1024,
  DEVICE_FILE_ENGINES = 3, /* compute, and a copy engine for each direction */
};

/* What one process has of one engine. Times are microseconds of CLOCK_MONOTONIC. */
struct engine_use {
  _Atomic int64_t claim_end_us; /* it has work for the engine until then, unless it renews the claim */
  _Atomic int64_t served_us;    /* the sum of its finished slices, added by whoever starts the next one */
};

/* What one process has of one device. */
struct device_use {
  _Atomic uint64_t used_bytes;
  _Atomic uint64_t requested_bytes; /* an allocation that is being decided */
  struct engine_use engines[DEVICE_FILE_ENGINES];
};

struct process_slot {
  atomic_uint nvml_pid;            /* the number under which NVML lists it; 0 for none */
  _Atomic uint64_t capacity_bytes; /* its GORUN_CPU_MEMORY */
  struct device_use devices[MACHINE_MAX_DEVICES];
};

struct shared_engine {
  _Atomic uint64_t slice; /* the current time slice, packed by claim.c */
  atomic_uint handovers;  /* a futex, raised when a slice ends early */
};

struct device_table {
  atomic_uint slots_ever_used; /* no later slot has had an owner */
  struct shared_engine engines[MACHINE_MAX_DEVICES][DEVICE_FILE_ENGINES];
  struct process_slot slots[DEVICE_FILE_SLOTS];
};

/* One library's view of the file. */
struct device_file {
  struct device_table *table; /* null if devices are not shared; never unmapped */
  int lock_fd;
  int own_slot; /* -1 until device_file_join succeeds */
  char *path;
};

/* Maps the file, and makes it and its directory if need be. Returns false, with errno set, if it cannot. */
bool device_file_open(struct device_file *file, const char *dir);

/* Takes an empty slot for the calling process. In a forked child it also lets go of the parent's. Returns false, with
 * errno set, if it cannot. */
bool device_file_join(struct device_file *file);

/* Returns how many slots, from the first, may be in use. */
int device_file_slot_count(const struct device_file *file);

/* Reports whether a slot's owner is alive. What a dead process left in its slot counts for nothing. */
bool device_file_is_alive(const struct device_file *file, int slot);

/* Returns the bytes that a slot holds on a physical device: none, if its owner is dead. */
uint64_t device_file_process_bytes(const struct device_file *file, int slot, int physical);

/* Returns the bytes that all live processes hold on a physical device. */
uint64_t device_file_used_bytes(const struct device_file *file, int physical);

/* Returns the size of each device, on which its processes agree. With no process, it is the caller's own setting. */
uint64_t device_file_capacity_bytes(const struct device_file *file);

#endif
