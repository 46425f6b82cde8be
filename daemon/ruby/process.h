// The one way to open a Ruby process: its interpreter is found, and its VM is found and proven.
#pragma once

#include "ruby/vm.h"

typedef struct ruby_process {
    struct ruby_image *image; // set as soon as it is found, even if the rest fails
    struct ruby ruby;
} ruby_process_t;

// With `awaits_boot`, a VM that may be booting gets a fifth of a second. It fails as
// ruby_image_find() and ruby_vm_attach() do. The process must be cleared whatever the result.
//
// It reads the target's files and can stall, so the daemon has a worker call it (sampler/opener.h).
bool ruby_process_open(struct ruby_process *process, pid_t pid, bool awaits_boot, GError **error);
void ruby_process_clear(struct ruby_process *process);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ruby_process_t, ruby_process_clear)
