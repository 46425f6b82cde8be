// A snapshot that cannot hold up the caller's thread for good: a worker takes it and prints it.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "inspect/threads/snapshot.h"

// Only the pid and the VM of `ruby` are used. It fails as snapshot_take() does, and at once if the
// process is stalled (process/stalls.h). There is no way to ask for values.
GBytes *snapshot_in_worker(const struct ruby *ruby, bool wants_json,
                           const struct known_starts *starts, GError **error);
