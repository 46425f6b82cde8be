// News of processes, from perf's side-band records: no polling of /proc, and dlopen() is seen too.
// The CPUs' records come in no order, so each is a hint to look, never the state itself.
#pragma once

#include <sys/types.h>

#include <glib.h>

#include "process/maps.h"

struct process_news;

struct news_listener {
    void (*mapped_code)(void *data, pid_t pid, const struct mapping *mapping);
    void (*forked)(void *data, pid_t parent, pid_t child);
    void (*left_image)(void *data, pid_t pid); // by exec or exit
    void (*missed_news)(void *data);
};

struct process_news *process_news_start(const struct news_listener *listener, void *data,
                                        GError **error);
void process_news_stop(struct process_news *news);
// Readable when there is news.
int process_news_fd(const struct process_news *news);
void process_news_drain(struct process_news *news);
