// The daemon's numbers for code and contexts, each asked for once and then remembered.
//
// The extension keeps no object alive, since the program could tell. So an address stands for its
// object only within an era, which ends when the collector may have freed or moved it. Code is
// known by its identity too (bpf/walk/identity.h), which for most methods outlasts every era.
#pragma once

#include "extension/protocol.h"

#define NUMBERS_SEEN    (1U << 13)
#define NUMBERS_ANSWERS (1U << 18)

struct seen_code {
    __u64 iseq;
    __u64 entry;
    __u64 era;
    __u32 number;
    __u32 start; // the low half of its first instruction's address
    __u32 role;  // enum raw_role
};

// Starts zeroed.
struct numbers {
    struct call_file *file;
    const struct walk_layout *layout;
    __u64 era;     // of any object; never 0
    __u64 old_era; // of one that only a major collection frees
    struct seen_code seen[NUMBERS_SEEN];
    __u32 answer_count;
    struct answer {
        __u64 key; // 0 in a free slot
        __u32 number;
    } answers[NUMBERS_ANSWERS];
};

// Comes before the others at each event.
void numbers_update_eras(struct numbers *numbers);
// `frame` is on the stack, and has the raw holder as its entry. Borrowed until the next call.
const struct seen_code *numbers_of_code(struct numbers *numbers, struct raw_frame *frame);
__u32 numbers_of_c_method(struct numbers *numbers, const struct call_method *method);
// Within an era, `subjects` must differ wherever the endpoint may.
__u32 numbers_of_context(struct numbers *numbers, const __u64 *fiber, __u64 subjects,
                         bool is_calling_c);
