// The directory of segments: its lock, its listing, and files that appear whole or not at all. Safe
// on any thread.
#pragma once

#include "store/segment.h"

struct archive;

struct archive *archive_new(const char *path, int64_t max_bytes);
void archive_free(struct archive *archive);

// Makes, locks and lists the directory, unless that has been done and it is still there. Fails with
// ERROR_DENIED if it is another daemon's or another user's.
bool archive_open(struct archive *archive, GError **error);
// Lists it afresh, for when a file was not where the listing said.
void archive_rescan(struct archive *archive);
// A copy, in segment_compare()'s order.
GArray *archive_list(struct archive *archive);
int64_t archive_bytes(struct archive *archive);
// The number of the next window.
int64_t archive_take_number(struct archive *archive);

// Once it returns true, the file survives a power loss. The oldest make room for it first; a merged
// file whose own start went that way is dropped.
bool archive_write(struct archive *archive, const struct segment *segment, GBytes *content,
                   GError **error);
// At most `limit` bytes from its start. ERROR_NOT_READY is no fault of the file's: it is gone, or
// we lack descriptors.
GBytes *archive_read(struct archive *archive, const struct segment *segment, size_t limit,
                     GError **error);
// In order, up to the first failure.
bool archive_delete(struct archive *archive, const GArray *segments, GError **error);
// Returns whether that is news.
bool archive_mark_damaged(struct archive *archive, const struct segment *segment);
