/* Units of time. Every time and duration in the library is an int64_t of nanoseconds. */
#ifndef GORUN_DURATION_H
#define GORUN_DURATION_H

#define MICROSECONDS 1000LL
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)

#endif
