// The descriptors that a thread's system call waits on.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "process/memory.h"

// A thread that waits on more is an event loop, which waits for nobody in particular.
#define AWAITED_MAX 16

struct awaited {
    int descriptors[AWAITED_MAX];
    size_t count;
    bool is_epoll; // the one descriptor is an epoll, and stands for those in it
};

// `call` is the text of /proc/PID/task/TID/syscall. False if it waits on none, or on too many.
bool awaited_by_call(const struct memory *memory, const char *call, struct awaited *awaited);
// `info` is the text of an epoll's file in /proc/PID/fdinfo.
bool awaited_by_epoll(const char *info, struct awaited *awaited);
