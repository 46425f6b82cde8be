// Objects of one kind have one type and one class, and so one name in a report.
#pragma once

#include "profile/frame.h"
#include "ruby/heap/data_types.h"

struct object_kind {
    const struct frame *name; // its class's, or a word in brackets for what has none
    uint64_t klass;           // past any singleton class; 0 if it is hidden from the program
    uint8_t type;
    const char *detail;   // the name of its kind of internal object or of its C type; may be NULL
    bool has_named_class; // which is then not what keeps it, or kept by it
    bool is_code;
    bool is_transparent; // a programmer sees what it holds as held by its holder
};

struct object_kinds;

struct object_kinds *object_kinds_new(struct heap_reader *reader, struct data_types *types);
void object_kinds_free(struct object_kinds *kinds);
// They are numbered from 0, as they are met.
uint32_t object_kinds_number(struct object_kinds *kinds, const struct heap_slot *slot);
uint32_t object_kinds_count(const struct object_kinds *kinds);
// Valid until the next is added.
const struct object_kind *object_kinds_get(const struct object_kinds *kinds, uint32_t number);
