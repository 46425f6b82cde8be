// Messages with descriptors, between the daemon and its workers.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "process/workers.h"

// Those of the `files` that are -1 arrive as -1. On failure, errno is set.
bool worker_channel_send(int channel, const void *message, size_t size,
                         const int files[WORKER_MAX_FILES]);
// Takes a message of at most that size. EPIPE if the other end has gone.
bool worker_channel_receive(int channel, void *message, size_t size, int files[WORKER_MAX_FILES]);
void worker_files_close(int files[WORKER_MAX_FILES]);

#define WORKER_NO_FILES                                                                            \
    {                                                                                              \
        -1, -1, -1                                                                                 \
    }
