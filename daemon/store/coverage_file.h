// The file beside history that keeps each service's coverage: gzipped, with a line of JSON for
// each.
#pragma once

#include "collect/coverage_watch.h"
#include "store/store.h"

struct coverage_keeper coverage_file_keeper(struct store *store);
