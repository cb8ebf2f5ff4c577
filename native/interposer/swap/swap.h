/* Swap, as the rest of the library sees it: a layer between its wrappers and the driver.
 *
 * Each function named swap_cu* stands in for the driver's function of that name, and behaves as it does. So the cap
 * counts a job's memory in the same way, wherever that memory is. Other calls go through room.h's two macros. */
#ifndef GORUN_SWAP_H
#define GORUN_SWAP_H

#include "lifetime.h"
#include "plain_calls.h"
#include "pool_calls.h"
#include "room.h"
#include "virtual_calls.h"

/* Like REAL, but calls swap's form of the function if swap is on. */
#define SWAPPABLE(symbol, ...) (swap_is_on() ? swap_##symbol(__VA_ARGS__) : REAL(symbol, __VA_ARGS__))

#endif
