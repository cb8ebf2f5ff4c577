#include "lock.h"

pthread_mutex_t driver_mutex = PTHREAD_MUTEX_INITIALIZER;

void driver_lock_guard_forks(void) {
  pthread_atfork(driver_lock, driver_unlock, driver_unlock);
}
