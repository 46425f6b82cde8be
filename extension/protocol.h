// What the extension and the daemon share: one file in memory for each process.
//
// The extension counts calls under numbers, and knows no names. For a number it puts a question in
// the file, sends the daemon a datagram, and sleeps until the answer is there. So code is named
// while it is on the stack of a live process, and however that ends, the file has all its calls.
#pragma once

#include "bpf/records.h"

#define CALL_MAX_NODES   (1U << 20)
#define CALL_SPARE_NODES (1U << 16) // the last ones, for methods without their callers
#define CALL_RING_STEPS  (1U << 16)
// The daemon writes its socket's path over this text, in its copy of the extension.
#define CALL_SOCKET_PLACEHOLDER "the path of rbloupe's socket"
#define CALL_SOCKET_PATH_SIZE   108

// A datagram is one __s32: 0, or the errno value for which the process has no file. A process's
// first one carries the file.

enum call_topic {
    TOPIC_WELCOME,  // the first question, which fills in `welcome`
    TOPIC_CODE,     // the number of `frame`'s code
    TOPIC_C_METHOD, // the same for `method`, which has no frame yet or no longer
    TOPIC_CONTEXT,  // the number of the thread and the endpoint that `fiber` runs
    TOPIC_ROOM,     // the ring of steps is full
};

// Every process has these numbers. The first is also the context that is not known.
enum {
    CODE_UNKNOWN,
    CODE_TRUNCATED,
    CODE_FIRST_NAMED,
};
enum {
    NODE_ROOT,
    NODE_TRUNCATED, // the caller of all that found the tree full
    NODE_FIRST_ADDED,
};

struct call_method {
    __u64 owner;
    __u64 id;
    __u64 called_id;
};

struct call_question {
    __u32 topic;
    __u32 tid; // in the process's PID namespace
    struct raw_frame frame;
    struct call_method method;
    __u64 fiber; // its execution context
    __u64 is_calling_c;
};

struct call_welcome {
    struct walk_layout layout;
    __s64 now_ns; // on the daemon's clock
    __u64 wants_steps;
};

// A frame under its callers. Once added, only its count changes.
struct call_node {
    __u32 parent; // an earlier node
    __u32 code;
    __u32 offset;  // of the program counter in that code, in bytes
    __u32 context; // of a method that is called; 0 in a caller
    __u64 count;
};

enum call_step_kind {
    STEP_ENTRY,
    STEP_C_ENTRY, // `frame` is the caller's
    STEP_RETURN,
    STEP_C_RETURN, // `frame` is the caller's, or the method's own if an exception ends it
};

struct raw_step {
    __s64 time_ns;
    __u64 fiber;
    __u64 frame; // the innermost control frame
    __u32 node;
    __u32 kind;
};

struct call_file {
    // A question is open while these two differ. The extension waits on the second as a futex.
    __u32 asked;
    __u32 answered;
    __u32 answer;
    __u32 is_over; // either side may say so
    struct call_question question;
    struct call_welcome welcome;

    __u64 lost; // calls or steps for which there was no room, or no welcome yet
    __u64 steps_written;
    __u64 steps_read;
    __u32 node_count;
    __u32 padding;
    struct call_node nodes[CALL_MAX_NODES];
    struct raw_step steps[CALL_RING_STEPS];
};

// For a field that tells the other side that what came before it is there.
#define CALL_PUBLISH(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)
#define CALL_OBSERVE(field)        __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
