// The coverage of each service, within one limit for all. One thread at a time may use it.
#pragma once

#include "profile/coverage.h"

#define SERVICE_MAX_METHODS 50000

// A table from names to `struct coverage`, both of which it owns.
GHashTable *service_coverage_new(void);
// It is added if it is new.
struct coverage *service_coverage_get(GHashTable *services, const char *service);
// The one that was last heard of longest ago, or NULL.
const char *service_coverage_oldest(GHashTable *services);
// Forgets methods that have not run and that no process of their service has had for a week, and
// past the limit, whole services.
void service_coverage_trim(GHashTable *services);
