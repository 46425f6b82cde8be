// The records that the programs for requests and the daemon share.
#pragma once

#include "bpf/records.h"

// A level is a frame with a role. They nest, and the outermost is level 0.
#define REQUEST_MAX_LEVELS 8

#define REQUEST_MAX_THREADS   16384
#define REQUEST_MAX_FIBERS    4096 // with a level, at one time
#define REQUEST_HINTS         65536
#define REQUEST_LOOKS_PER_CPU 2
// A stack is sent once in each epoch, which is about a minute.
#define REQUEST_EPOCH_SHIFT 36

enum request_event_kind {
    REQUEST_BEGIN, // always comes with a walk
    REQUEST_END,
    REQUEST_PAUSE,
    REQUEST_RESUME,
    REQUEST_EXCHANGE, // it asks a socket for the answer to what it has sent
    REQUEST_GVL_HELD, // by any thread, while others wait; it belongs to no fiber
};

enum request_pause {
    PAUSE_BLOCKED,
    PAUSE_FOR_GVL,
    PAUSE_FOR_CPU,
    PAUSE_SUSPENDED, // its thread runs another fiber
};

enum raw_peer_kind {
    RAW_PEER_NONE,
    RAW_PEER_PIPE,
    RAW_PEER_IPV4,
    RAW_PEER_IPV6,
    RAW_PEER_PATH,
    RAW_PEER_CLIENT_OF_PORT,
    RAW_PEER_CLIENT_OF_PATH,
};

// For an accepted connection it has only our own side.
struct raw_peer {
    __u16 kind; // enum raw_peer_kind
    __u16 port;
    __u32 length; // of a path
    __u8 bytes[112];
};

struct request_fiber_key {
    __u64 instance;
    __u64 context;
    __u64 pid;
};

// Sent alone, where it ends before `peer` unless it has one; or whole, after a raw_sample's
// frames in place of a raw_native.
struct request_event {
    __u64 time_ns;
    struct request_fiber_key fiber;
    __u64 thread; // the Ruby thread
    __u32 tid;
    __u32 sequence; // among the fiber's events, from its outermost level's beginning
    __u8 kind;      // enum request_event_kind
    __u8 pause;     // enum request_pause
    // The levels that begin or end:
    __u8 from_level;
    __u8 to_level;
    __u8 sees_calls;    // its thread's system calls are watched
    __u8 has_news;      // its walk has code that the daemon has yet to name
    __u8 sure_levels;   // at an end: a bit for each level that made a system call or slept
    __u8 is_first_look; // at its thread, so what begins may have begun long ago
    union {
        struct {
            __u64 values;                    // the bottom of the fiber's VM stack
            __u8 points[REQUEST_MAX_LEVELS]; // the walk's entry points up to each level
            __u8 roles[REQUEST_MAX_LEVELS];  // enum raw_role
            __u8 inherited;                  // levels that a fork was born with
        } begin;
        struct {
            // From the first look within each level to the last, up to the most that this holds.
            __u16 seen_us[REQUEST_MAX_LEVELS];
        } end;
        struct {
            __u64 woken_ns; // 0 if it was runnable all along
        } resume;
        struct {
            __u64 stack;  // a hash; 0 for none
            __u64 holder; // the Ruby thread with the GVL
        } wait;
    };
    struct raw_peer peer;
};

#define REQUEST_SHORT_EVENT offsetof(struct request_event, peer)
