// What a frame is called: as Ruby 3.4's backtrace has it, except where that misleads.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "ruby/iseq.h"
#include "ruby/name_parts.h"

enum naming_result {
    NAMING_OK,
    NAMING_TORN, // its iseq and its method entry do not belong together
    NAMING_UNREADABLE,
};

struct frame_name {
    char *name;
    char *file;
    int32_t first_line;
    bool has_lines;           // false for a C method, and for Ruby's own that show as one
    bool replaces_caller;     // a rescue or ensure clause, which stands for its method
    uint64_t entry_owner;     // 0 outside any method
    uint64_t anonymous_owner; // the class whose name is missing only until it gets one; else 0
    uint64_t named_owner;     // the class whose name it has; else 0
    uint64_t owner_key;       // frame_name_owner_key() of that class, as it was read
    uint64_t definition;      // as in struct ruby_method
    uint64_t serial;
    struct ruby_iseq iseq;
};

// `named` must start zeroed, and be cleared whatever the result. `parts` may be given only for a
// frame that its method's serial number vouches for.
enum naming_result frame_name_read(const struct ruby *ruby, const struct raw_frame *frame,
                                   struct name_parts *parts, struct frame_name *named);
// The same for a C method without a frame, as an event describes it.
enum naming_result frame_name_read_c_method(const struct ruby *ruby, uint64_t owner, uint64_t id,
                                            uint64_t called_id, struct frame_name *named);
void frame_name_clear(struct frame_name *named);
// A hash of the class's address and name, or 0 if it has no readable name.
uint64_t frame_name_owner_key(const struct ruby *ruby, uint64_t owner);
// Takes the per-process suffix off the name of a method that Rails compiled from a template.
void frame_name_trim_template(char *name, const char *file);
