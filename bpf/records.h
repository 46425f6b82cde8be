// The records that the BPF programs and the daemon share.
#pragma once

#include "bpf/arch.h"
#include "bpf/events.h"
#include "bpf/walk/abi.h"

#define TIMERS_PER_CPU 2

#define RAW_MAX_FRAMES        1024
#define RAW_MAX_ENTRY_POINTS  4
#define RAW_MAX_KERNEL_FRAMES 48
#define RAW_MAX_PERIODS       0xffff
#define RAW_PAGE_SIZE         4096
#define RAW_STACK_PAGES       5 // whole ones, after the rest of the first

// See walk/fork_site.h. All zero in a process that the daemon registered.
struct fork_site {
    __u64 parent;  // its pid
    __u64 context; // of the thread that forked
    __u64 leaf;    // its control frame
    __u64 pc;      // of that one's caller
};

// Offsets, as in the daemon's `struct thread_places` and `struct ruby_layout`. `holder` is 0 if
// they are not known.
struct gvl_layout {
    __u16 holder;
    __u16 queue;
    __u8 thread_node;
    __u8 thread_status;
    __u16 is_in_ractor; // else in the VM
};

// A process that is sampled. Keyed by its pid in the daemon's namespace; a fork copies it.
struct registration {
    __u64 instance; // when it was made, which tells a reused pid or a new image from the old
    __u64 vm_id;    // the daemon's description of the VM, which forks share
    __u64 wants_native;
    __u64 settled_counts; // the kernel's own; see walk/memo.h
    // For requests; see request_levels.h. All but the last are the kernel's own.
    __u64 doubted_ns;
    __u64 looks_due_ns; // when `empty_looks` starts anew; 0 until a thread sleeps
    __u32 least_depth;  // of an outermost level, in bytes from the root; 0 until there was one
    __u8 serves_requests;
    __u8 empty_looks;      // at timers, while it has shown no level
    __u16 ignores_servers; // whose frames name no endpoint here, as around Rails
    struct walk_layout layout;
    struct gvl_layout gvl;
    struct fork_site fork_site;
};

enum raw_frame_kind {
    RAW_FRAME_CODE,
    RAW_FRAME_GAP,        // frames were left out here
    RAW_FRAME_TORN,       // caught while the VM was writing it
    RAW_FRAME_UNREADABLE, // its memory is not resident; `identity` is 0, or the era of young
                          // objects
};

struct raw_frame {
    __u64 identity; // see walk/identity.h
    __u64 iseq;     // 0 for a C method
    __u64 entry;    // the method entry; 0 outside any method
    __u32 pc;       // the low half, enough for an offset into the iseq
    __u16 kind;     // enum raw_frame_kind
    __u16 scopes;   // environments between the frame and its method's
};

enum raw_gc {
    RAW_GC_NONE,
    RAW_GC_BETWEEN_PHASES,
    RAW_GC_MARKING,
    RAW_GC_SWEEPING,
};

// What a frame's method is to its framework; see walk/entry_point.h.
enum raw_role {
    RAW_ROLE_NONE,
    RAW_ROLE_ACTION,
    RAW_ROLE_ACTIVE_JOB,
    RAW_ROLE_SIDEKIQ_JOB,
    RAW_ROLE_PERFORM,
    RAW_ROLE_RESQUE_JOB,
    RAW_ROLE_RACK_SERVER,
    RAW_ROLE_RACK_APP,
    RAW_ROLE_DELEGATOR,
    RAW_ROLE_SINATRA_ROUTE,
    RAW_ROLE_GRAPE_ROUTE,
    RAW_ROLE_RODA_ROUTE,
    RAW_ROLE_UNREADABLE, // its label or path is not resident
};

struct raw_entry_point {
    __u64 address;   // of the controller's, app's or job's class; 0 for a server
    __u64 key;       // stands for that address until the collector may have freed it
    __u32 name_hash; // see walk/entry_class.h; 0 unless the key is new
    __u16 role;      // enum raw_role
    __u16 is_unread; // a page was not resident, and `address` is the controller or job itself
};

struct raw_text {
    __u8 length;
    __u8 encoding;
    char bytes[126];
};

// Sent only as far as `stack[stack_size]`.
struct raw_native {
    __u64 registers[ARCH_REGISTER_WORDS]; // in user space, in the kernel's order
    __u64 kernel[RAW_MAX_KERNEL_FRAMES];  // leaf first
    __u64 stack_start;
    __u32 stack_size;
    __u32 kernel_depth;
    __u8 stack[(RAW_STACK_PAGES + 1) * RAW_PAGE_SIZE];
};

// Sent only as far as `frames[depth]`, where a raw_native of `native_size` bytes may follow.
struct raw_sample {
    __u64 time_ns;
    __u64 instance;
    __u64 vm_id;
    __u64 user_ip;
    __u64 parent;  // its pid, if the stack is still the one that this process was forked with
    __u64 callers; // stands for all frames but the leaf, or is 0; see callers.h
    __u32 pid;
    __u32 tid;
    __u16 depth;    // 0 on a thread that runs no Ruby
    __u16 gc;       // enum raw_gc
    __u16 gc_cause; // of the latest collection, in Ruby's bits; 0 if unknown
    __u16 entry_point_count;
    __u32 native_size;
    __u8 is_in_kernel;
    __u8 omits_callers; // the daemon has them, and `depth` is 1
    __u16 periods;      // that a timer's sample stands for; see throttle.h
    struct raw_entry_point entry_points[RAW_MAX_ENTRY_POINTS]; // outermost first
    // These two hold a Rack app's route too; see walk/entry_route.h.
    __u64 action_name;      // as a Ruby value; a static symbol has no text in `action`
    struct raw_text action; // of the entry point that is one
    struct raw_text thread_name;
    struct raw_frame frames[RAW_MAX_FRAMES + 1]; // leaf first; one more for the gap
};

#define RAW_SAMPLE_SIZE(depth)                                                                     \
    (offsetof(struct raw_sample, frames) + (depth) * sizeof(struct raw_frame))

#define CALLERS_SETS 4096
#define CALLERS_WAYS 4

struct callers_set {
    __u64 keys[CALLERS_WAYS]; // 0 where there is none
};

#define CALLERS_SET_OF(key) ((__u32)((key) >> 32) % CALLERS_SETS)

// Fixed before the programs are loaded.
struct settings {
    __u32 pid_namespace; // inode of the daemon's; 0 for the initial one
    __u32 scoped;        // whether only the processes in the `scope` map may be sampled
    __u32 wake_bytes;    // unread bytes in the ring at which the daemon is woken
    __u32 memo_mask;     // sets in the `memo` map, less one
    __u32 run_mask;      // and the same for `runs`
    __u32 for_probes;    // whether each sample is sent with its raw_event
    __u32 omits_callers; // whether samples may; only the timers' do
    __u32 period_ns;     // of the timers
    __u32 tick_ns;       // of the scheduler
};

struct counters {
    __u64 samples_lost;       // the ring was full
    __u64 registrations_lost; // forks that found their map full
    __u64 hotplug_steps;      // that CPUs have taken to come or go
};
