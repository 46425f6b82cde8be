// What the walk knows of CRuby's memory: constants that hold from 2.7 on, and a per-process
// layout for the rest.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

// What is read of a heap object, whose first word is its flags. From 4.1 on some have only four.
#define RUBY_OBJECT_WORDS 5
#define RUBY_SHORT_OBJECT 32

#define RUBY_TYPE_MASK 0x1f
enum ruby_type {
    RUBY_T_OBJECT = 0x01,
    RUBY_T_CLASS = 0x02,
    RUBY_T_MODULE = 0x03,
    RUBY_T_STRING = 0x05,
    RUBY_T_ARRAY = 0x07,
    RUBY_T_DATA = 0x0c,
    RUBY_T_SYMBOL = 0x14,
    RUBY_T_IMEMO = 0x1a,
    RUBY_T_ICLASS = 0x1c,
    RUBY_T_MOVED = 0x1e,
};

// The type bits of an internal object together with its kind.
#define RUBY_IMEMO_MASK  0xf01f
#define RUBY_IMEMO_CREF  0x101a
#define RUBY_IMEMO_SVAR  0x201a
#define RUBY_IMEMO_ENTRY 0x601a
#define RUBY_IMEMO_ISEQ  0x701a

#define RUBY_STRING_ON_HEAP      (1U << 13)
#define RUBY_STRING_STATIC       (1U << 30)
#define RUBY_STRING_LENGTH_SHIFT 14
#define RUBY_STRING_LENGTH_MASK  0x1f
#define RUBY_ENCODING_SHIFT      22
#define RUBY_ENCODING_MASK       0x7f
#define RUBY_ARRAY_EMBEDDED      (1U << 13)

// Word indexes into the structures that the walk reads.
enum {
    OBJECT_CLASS = 1
};
enum {
    STRING_LENGTH = 2,
    STRING_POINTER = 3
};
enum {
    ARRAY_LENGTH = 2,
    ARRAY_FIRST = 2,
    ARRAY_POINTER = 4
};
// A typed object's type is in either of the two words before its data.
enum {
    DATA_FIRST_TYPE = 2,
    DATA_POINTER = 4
};
enum {
    SYMBOL_NAME = 3
};
enum {
    SVAR_WRAPPED = 1
};
enum {
    ENTRY_DEFINITION = 2,
    ENTRY_CALLED_ID = 3,
    ENTRY_OWNER = 4
};
enum {
    DEFINITION_TYPE = 0,
    DEFINITION_ISEQ = 1,
    DEFINITION_REFINED_ENTRY = 1,
    DEFINITION_CREF = 2,
    DEFINITION_ORIGINAL_ID = 4,
    DEFINITION_SERIAL = 5, // where walk_definition() puts it
    DEFINITION_WORDS
};
#define RUBY_METHOD_TYPE_MASK 0x0f
enum ruby_method_type {
    METHOD_RUBY = 0,
    METHOD_C = 1,
    METHOD_BLOCK = 4, // made by define_method
    METHOD_REFINED = 11,
};

enum iseq_type {
    ISEQ_TOP,
    ISEQ_METHOD,
    ISEQ_BLOCK,
    ISEQ_CLASS,
    ISEQ_RESCUE,
    ISEQ_ENSURE,
    ISEQ_EVAL,
    ISEQ_MAIN,
    ISEQ_PLAIN,
};

enum {
    ISEQ_BODY = 2
};
enum {
    BODY_TYPE_AND_SIZE = 0,
    BODY_CODE = 1,
    BODY_PARAMETERS = 2, // their number is the upper half
    BODY_PATH = 8,
    BODY_LABEL = 10,
    BODY_FIRST_LINE = 11,
    BODY_WORDS
};
enum {
    CONTEXT_STACK = 0,
    CONTEXT_STACK_SIZE = 1,
    CONTEXT_FRAME = 2,
    CONTEXT_WORDS = 8
};
enum {
    THREAD_RACTOR = 3,
    THREAD_WORDS = 8
};
enum {
    FRAME_PC = 0,
    FRAME_ISEQ = 2,
    FRAME_SELF = 3,
    FRAME_ENVIRONMENT = 4,
    FRAME_JIT_RETURN = 6
};

// From 4.1 on, ZJIT leaves a frame's `pc` and `iseq` stale. Its `jit_return` then points just past
// a word on the machine stack, which points at this; or it marks a C method, which has neither.
struct ruby_position {
    __u64 pc;
    __u64 iseq;
};
#define RUBY_ZJIT_C_FRAME 1

struct ruby_machine_stack {
    __u64 start; // its highest address
    __u64 end;   // as of the last collection or wait
    __u64 size;
};

// An environment pointer (`ep`) addresses the last of these three words.
struct ruby_environment {
    __u64 holder; // a method entry, a cref, false, or an svar that wraps one of them
    __u64 parent; // in a block, the enclosing environment, tagged in its low two bits
    __u64 flags;
};

#define RUBY_ENV_LOCAL   0x0002
#define RUBY_ENV_BMETHOD 0x0040
#define RUBY_FRAME_MASK  0x7fff0001
enum ruby_frame_type {
    RUBY_FRAME_METHOD = 0x11110001,
    RUBY_FRAME_BLOCK = 0x22220001,
    RUBY_FRAME_CLASS = 0x33330001,
    RUBY_FRAME_TOP = 0x44440001,
    RUBY_FRAME_CFUNC = 0x55550001,
    RUBY_FRAME_IFUNC = 0x66660001,
    RUBY_FRAME_EVAL = 0x77770001,
    RUBY_FRAME_RESCUE = 0x78880001,
    RUBY_FRAME_DUMMY = 0x79990001,
};

#define RUBY_GC_MODE_MASK 0x03
#define RUBY_GC_MARKING   0x01
#define RUBY_GC_RUNNING   0x20 // where walk_gc_flags() puts it
#define RUBY_GC_GLOBAL    0x40 // likewise: a collection of every Ractor's heap
// In the cause of a collection, the reasons for a major one.
#define RUBY_GC_MAJOR_BY 0xff

// IDs' names are kept in chunks, each with a string and a symbol for this many.
#define RUBY_IDS_PER_CHUNK 512
#define RUBY_SLOTS_PER_ID  2
// A static symbol is its ID with a tag.
#define RUBY_SYMBOL_TAG      0x0c
#define RUBY_SYMBOL_TAG_BITS 8
// An operator's ID is its serial number. Any other has four bits of scope below that, which puts
// it well above this.
#define RUBY_MAX_OPERATOR_ID 1023
#define RUBY_ID_SCOPE_BITS   4

// A heap page starts with the address of its description, which starts with the size of its slots.
#define RUBY_PAGE_SIZE     65536
#define RUBY_SMALLEST_SLOT 40

#define WALK_MAX_SLOT_HOPS 3
#define WALK_MAX_NAME_HOPS 4

// Where one process keeps what the walk needs. The daemon finds it and proves it; forks share it.
struct walk_layout {
    __u64 vm;
    __u64 gc_flags;      // address of the collector's flags; 0 if unknown
    __u64 gc_counts;     // address of its minor and major counts; 0 if unknown
    __u64 gc_cause;      // address of its latest_gc_info; 0 if unknown
    __u64 gc_minor_flag; // among its flags, where a collection with a major's reason may be minor
    // If each Ractor has a heap, all those are the main one's, and this is the address of the count
    // of times that all Ractors were stopped.
    __u64 barriers;
    // From the thread pointer, add an offset and load, `slot_hops` times, to reach the running
    // execution context or, with `slot_holds_thread`, the Ruby thread.
    __s32 slot_path[WALK_MAX_SLOT_HOPS];
    __u8 slot_hops;
    __u8 slot_holds_thread;
    __u8 frame_size;
    __u8 old_flags;       // all set in an object that only a major collection frees
    __u8 moved_word;      // of a moved object's new address
    __u8 string_embedded; // offset of an embedded string's bytes; at 16 the flags hold its length
    __u8 context_thread_word;
    __u8 thread_vm_word;
    __u8 thread_context_word;
    __u8 publishes_frames_early; // see half_built.h
    __u16 thread_name;           // 0 if unknown
    __u16 vm_gvl_owner;          // before Ractors: the thread that holds the GVL
    __u16 vm_lock_owner;         // with them: the Ractor that holds the VM lock,
    __u16 ractor_running;        // and the context that holds each Ractor's GVL
    __u16 singleton_flag;
    __u16 class_super;           // offset in a class
    __u16 ractor_heap;           // offset in a Ractor; 0 if the VM has the only heap
    __u16 heap_flags;            // offset in a heap
    __u16 context_machine_stack; // 0 unless ZJIT may keep frames' positions there
    __u8 gc_running_bit;
    __u8 serial_word; // in a method definition
    __u16 padding;
    __u32 shared_mask; // any is set in a method definition that several entries may share
    // From a class, add an offset and load, `name_hops` times, to reach what is likely its name.
    __u8 name_path[WALK_MAX_NAME_HOPS];
    __u32 name_hops;
};
