// How a window's records are kept: all that the store knows of a kind of them.
//
// A record is a section of its window's `cpu` file, which every window has. So it is written,
// merged, expired and evicted with that, and survives what that survives.
#pragma once

#include "profile/window.h"
#include "store/file_layout.h"

#define RECORD_FILE_KIND PROFILE_CPU

struct record_type {
    const char *section;
    const ProtobufCMessageDescriptor *message;
    void *(*create)(void);
    void (*destroy)(void *record);
    // Adds that of a later time.
    void (*merge)(void *record, const void *later);
    // The message may borrow from the record, which may first give up what is too much for a file.
    // `memory` is given all else, to free.
    const ProtobufCMessage *(*encode)(void *record, GPtrArray *memory);
    // The message is untrusted. NULL if it is malformed.
    void *(*decode)(const ProtobufCMessage *message);
    // May be NULL. The same with only the requests in `list`, a record of RECORD_REQUESTS.
    void *(*decode_listed)(const ProtobufCMessage *message, const void *list);
};

extern const struct record_type *const record_types[RECORD_KIND_COUNT];
