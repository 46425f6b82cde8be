// News of processes, from perf's side-band records: no polling of /proc, and dlopen() is seen too.
// The CPUs' records come in no order, so each is a hint to look, never the state itself.
#pragma once

#include <sys/types.h>

#include <glib.h>

#include "process/maps.h"

struct watch;

struct watch_listener {
    void (*mapped_code)(void *data, pid_t pid, const struct mapping *mapping);
    void (*forked)(void *data, pid_t parent, pid_t child);
    void (*left_image)(void *data, pid_t pid); // by exec or exit
    void (*missed_news)(void *data);
};

struct watch *watch_start(const struct watch_listener *listener, void *data, GError **error);
void watch_stop(struct watch *watch);
// Readable when there is news.
int watch_fd(const struct watch *watch);
void watch_drain(struct watch *watch);
