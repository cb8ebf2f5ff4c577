/* Warns a job that asked for a priority or a share about neighbours that take no turns. */
#ifndef GORUN_OUTSIDERS_H
#define GORUN_OUTSIDERS_H

#include "tenant.h"

/* Starts looking for processes that use the tenant's GPU and are not in its table. */
void outsiders_watch(const struct tenant *tenant);

#endif
