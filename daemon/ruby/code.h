// The name and line table of one method, block or file, copied out of the target.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "profile/frame.h"
#include "ruby/class_cache.h"
#include "ruby/iseq.h"
#include "ruby/name_parts.h"

struct code_line {
    struct line_span span;
    const struct frame *frame; // made on first use
};

// Only for the few whose class may come to have another name.
struct code_owner {
    uint64_t anonymous;
    uint64_t shared;      // of a definition that is shared: the class that it was named for,
    uint64_t shared_name; // and a hash of that one's name
    int64_t read_ns;
    int64_t ask_ns; // from when a sample makes us look for the anonymous one's name again
};

// Every process has thousands of these.
struct code {
    struct code_owner *owner;
    const struct function *function; // NULL if torn
    const struct frame *first_frame;
    // Set if the method's serial number stands for all of it, so that a fork may use it:
    uint64_t definition;
    uint64_t serial;
    uint64_t named_owner; // and these too, as in struct frame_name
    uint64_t owner_key;
    uint32_t start; // the low half of the first instruction's address
    uint32_t size;  // in words
    uint32_t bytes;
    uint32_t line_count : 30;
    bool replaces_caller : 1;
    bool is_anonymous : 1;
    struct code_line lines[];
};

// NULL if what is at the frame's addresses no longer has its identity, or in a shortage.
struct code *code_read(const struct ruby *ruby, struct class_cache *owners,
                       struct name_parts *parts, const struct raw_frame *frame);
// For a C method that is being called; NULL if it cannot be read.
struct code *code_read_c_method(const struct ruby *ruby, uint64_t owner, uint64_t id,
                                uint64_t called_id);
// Gives a frame the identity that the kernel could not read, if no collection has begun since.
bool code_identify_late(const struct ruby *ruby, struct raw_frame *frame);
// Whether it still holds for the same identity in another era, which is far cheaper than a read.
bool code_outlasts_era(const struct code *code, const struct ruby *ruby, struct class_cache *owners,
                       const struct raw_frame *frame);
void code_free(struct code *code);

// Whether its class has the same name in `fork` as in the process that it was read from.
bool code_has_owner_in(const struct code *code, const struct ruby *fork);
// Whether its class was anonymous and no longer is. One look answers for all earlier samples.
bool code_has_gained_name(struct code *code, const struct ruby *ruby, int64_t time_ns);
// These are borrowed from the code. With a `pc` outside it, the two are the same.
const struct frame *code_frame_at(struct code *code, uint32_t pc);
const struct frame *code_first_frame(struct code *code);
