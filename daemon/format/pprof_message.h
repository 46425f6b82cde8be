// A pprof file as protobuf messages, within a limit on memory. Its samples, which are most of it,
// are expanded one at a time.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "base/cancel.h"
#include "profile.pb-c.h"

// Before a name that pprof would shorten.
#define PPROF_NAME_GUARD "::"
// In pprof a line of 0 means none, so the functions that do begin there get a mapping of their own.
#define PPROF_ZERO_MAPPING "ruby-from-line-0"

struct pprof_message;

// It reads the file through once.
struct pprof_message *pprof_message_open(GBytes *file, struct cancel cancel, GError **error);
void pprof_message_free(struct pprof_message *message);

// Without the samples.
const Pprof__Profile *pprof_message_profile(const struct pprof_message *message);
// Moves on to the next sample, if there is one.
bool pprof_message_next(struct pprof_message *message);
// That sample, until the next call. NULL if it is malformed.
const Pprof__Sample *pprof_message_sample(struct pprof_message *message);
// Several times faster, for a sample that starts with its locations and values, both packed. It
// has no more: `*rest` becomes the bytes after those two fields. NULL for any other sample.
const Pprof__Sample *pprof_message_sample_start(struct pprof_message *message,
                                                ProtobufCBinaryData *rest);
// "" for an index that is out of range.
const char *pprof_message_text(const struct pprof_message *message, int64_t index);

typedef struct pprof_message pprof_message_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pprof_message_t, pprof_message_free)
