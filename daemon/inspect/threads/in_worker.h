// A snapshot that cannot hold up the caller's thread for good: a worker takes it and prints it.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "ruby/vm.h"

// Only the pid and the VM of `ruby` are used. It fails as snapshot_take() does, and at once if the
// process is stalled (process/stalls.h).
GBytes *snapshot_in_worker(const struct ruby *ruby, bool wants_json, GError **error);
