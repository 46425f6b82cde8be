// Windows on their way to the disk, and the thread that writes them. They can be read meanwhile, so
// a slow disk holds up neither the next window nor a query.
#pragma once

#include "store/keeper.h"

struct write_queue;

// It starts no thread.
struct write_queue *write_queue_new(struct archive *archive, struct store_faults *faults,
                                    struct keeper *keeper);
void write_queue_start(struct write_queue *queue);
// It writes what is left first.
void write_queue_free(struct write_queue *queue);

struct window_file {
    struct segment segment; // without numbers
    GBytes *content;
};

// An array that owns its `struct window_file`s.
GArray *window_files_new(void);
// Takes the files of one window.
void write_queue_add(struct write_queue *queue, GArray *files);
// The archive's listing, and in `waiting` the files that are not in it yet.
GArray *write_queue_list(struct write_queue *queue, GArray *waiting);
