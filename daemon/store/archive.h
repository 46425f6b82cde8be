// The directories of segments: their lock, their listing, and files that appear whole or not at
// all. Safe on any thread. The listing never waits for the disk.
#pragma once

#include "base/cancel.h"
#include "store/disk_sync.h"
#include "store/segment.h"

struct archive;

struct archive *archive_new(const char *path, int64_t max_bytes);
void archive_free(struct archive *archive);

// Makes, locks and lists the directory, unless that has been done and it is still there. Fails with
// ERROR_DENIED if it is another daemon's or another user's. One thread at a time may call it.
bool archive_open(struct archive *archive, GError **error);
// A copy, in segment_compare()'s order.
GArray *archive_list(struct archive *archive);
int64_t archive_bytes(struct archive *archive);
// The number of the next window.
int64_t archive_take_number(struct archive *archive);

// Once it returns true, the file survives our death. The oldest make room for it first.
bool archive_add_window(struct archive *archive, const struct segment *segment, GBytes *content,
                        GError **error);
// Then they will survive a power loss too.
struct disk_sync *archive_start_sync(struct archive *archive, const GArray *segments);
// The same for a file that others may be deleted for, so it is synced before it is listed. It
// replaces its like of version 1. If its own start made room for it, it is dropped.
bool archive_add_merged(struct archive *archive, const struct segment *segment, GBytes *content,
                        struct cancel cancel, GError **error);
// At most `size` bytes. ERROR_NOT_READY is no fault of the file's: it is gone, and then no longer
// listed, or we lack descriptors.
GBytes *archive_read(struct archive *archive, const struct segment *segment, size_t offset,
                     size_t size, GError **error);
// In order, up to the first failure.
bool archive_delete(struct archive *archive, const GArray *segments, GError **error);
// Returns whether that is news.
bool archive_mark_damaged(struct archive *archive, const struct segment *segment);

int64_t archive_max_bytes(const struct archive *archive);
// The one file that is no segment. Once it has been read or written, it counts against the limit.
// One thread at a time may use these. If there is none, this is NULL without an error.
GBytes *archive_read_extra(struct archive *archive, const char *name, GError **error);
// It replaces the last, and does not wait for its own sync.
bool archive_write_extra(struct archive *archive, const char *name, GBytes *content,
                         GError **error);
