/* A library that deadlocks, for the tests of --hang-timeout. They find the line by its comment. */
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void take_lock_twice(void) {
  pthread_mutex_lock(&lock);
  pthread_mutex_lock(&lock); /* second lock */
}
