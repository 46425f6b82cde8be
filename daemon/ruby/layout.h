// What differs between CRuby's minor versions. docs/ruby-versions.md says how to add one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/heap_page.h"

struct ruby_version {
    uint32_t major;
    uint32_t minor;
    uint32_t patch;
};

// Where a class keeps its name and, if it is a singleton class, its object.
enum class_storage {
    CLASS_IN_TABLE,  // as hidden instance variables, in an st_table
    CLASS_IN_SHAPE,  // as hidden instance variables, indexed by the shape tree
    CLASS_IN_FIELDS, // in fields of its own
};

// What holds the chunks of IDs' names.
enum id_storage {
    IDS_IN_ARRAYS, // a Ruby array of Ruby arrays
    IDS_IN_DATA,   // a typed object with a C array of typed objects, each with a darray
};

// The counters in rb_objspace_t. An offset is 0 where the version has no such field.
struct heap_layout {
    uint8_t allocations; // total_allocated_objects
    uint8_t pools;       // heaps or size_pools; before those, eden_heap and tomb_heap as one pool
    uint8_t pool_count;
    uint8_t pool_size;
    // Within a pool:
    uint8_t slots;            // total_slots, of eden_heap if there is one
    uint8_t tomb_slots;       // total_slots of tomb_heap
    uint8_t pool_allocations; // total_allocated_objects
    uint8_t pool_freed;       // total_freed_objects
    uint8_t pool_final;       // final_slots_count
    bool has_wall_time;       // profile.invoke_wall_time, between invoke_time and minor_gc_count
    // From profile.minor_gc_count:
    uint8_t count;      // count
    uint8_t time;       // total_time_ns or marking_time_ns
    uint8_t sweep_time; // sweeping_time_ns
    uint8_t freed;      // total_freed_objects
    uint8_t final;      // heap_pages.final_slots, which lies this far before it
    uint8_t cause;      // latest_gc_info, likewise
    // during_minor_gc among the flags, where GC.config can turn a major collection into a minor
    // one.
    uint16_t minor_flag;
};

// A Ractor's newobj_cache or, before Ractors, the heap. Each pool's part starts with its freelist.
struct cache_layout {
    uint8_t pool_size;
    uint8_t page;      // using_page
    uint8_t uncounted; // allocated_objects_count, which reaches the heap's counter in steps; or 0
    bool is_apart;     // the Ractor points at it
};

// What a row that was taken from a development snapshot has besides. Other builds of that version
// may differ in anything, so each must pass a further proof.
struct snapshot_layout {
    const char *date;    // NULL for a release
    uint16_t gc_counts;  // rb_objspace_t: profile.minor_gc_count
    uint8_t measure_bit; // its flags: measure_gc, the last of them
};

// Offsets are in bytes. Those deep in rb_vm_t, rb_thread_t and the Ractor move with patch releases
// and the C library, so they are searched for in the live process instead.
struct ruby_layout {
    uint32_t major;
    uint32_t minor;
    struct snapshot_layout snapshot;

    uint8_t nil;                 // Qnil
    uint8_t old_flags;           // RUBY_FL_PROMOTED
    uint8_t moved_destination;   // struct RMoved: destination
    uint8_t string_embedded;     // struct RString: as.embed.ary
    uint32_t array_length_mask;  // RARRAY_EMBED_LEN_MASK
    uint8_t encoding_entry_size; // sizeof(struct rb_encoding_entry)
    uint32_t shared_mask;        // rb_method_definition_t: the bits of alias_count or aliased
    uint8_t definition_serial;   // rb_method_definition_t: method_serial
    enum id_storage id_storage;

    uint8_t frame_size;        // sizeof(rb_control_frame_t)
    bool fences_frame_push;    // vm_push_frame() fills a frame in before it publishes it
    uint8_t context_thread;    // rb_execution_context_t: thread_ptr
    uint16_t context_machine;  // its machine.stack_start; 0 unless ZJIT keeps positions there
    bool has_ractors;          // else the running thread is under a pthread key, not in TLS
    uint8_t vm_main_thread;    // rb_vm_t: ractor.main_thread or main_thread, on x86-64
    uint8_t thread_vm;         // rb_thread_t: vm
    uint8_t thread_context;    // rb_thread_t: ec
    uint8_t thread_native;     // rb_thread_t: nt; 0 if the thread holds the pthread_t itself
    uint8_t native_pthread;    // thread_id, in whichever holds it
    uint8_t thread_status;     // rb_thread_t: status; 0 if the GVL's queue holds all that wait
    uint8_t thread_queue_node; // rb_thread_t: its node in that queue
    uint16_t thread_name_near; // rb_thread_t: name, where the search starts
    uint16_t vm_heap_near;     // rb_vm_t: objspace, likewise; 0 if each Ractor has one
    uint16_t ractor_heap_near; // rb_ractor_t: objspace, likewise
    uint8_t vm_barriers;       // rb_vm_t: from ractor.sched.running_threads to barrier_serial
    uint8_t gc_flags;          // rb_objspace_t: flags
    uint8_t gc_running_bit;    // among those: during_gc
    struct heap_layout heap;
    struct heap_page_layout page;
    struct cache_layout cache;

    bool first_line_is_fixnum; // rb_iseq_location_t: first_lineno is a VALUE
    uint8_t body_lines;        // rb_iseq_constant_body: insns_info
    uint8_t body_parent;       // rb_iseq_constant_body: parent_iseq
    uint8_t line_entry_size;   // sizeof(struct iseq_insn_info_entry)

    enum class_storage class_storage;
    uint16_t singleton_flag; // RUBY_FL_SINGLETON
    uint8_t class_extension; // struct RClass: ptr; 0 if rb_classext_t follows the class
    uint8_t class_super;     // from the class
    // From the extension if it is apart, else from the class:
    uint8_t class_methods;   // m_tbl
    uint8_t class_variables; // iv_tbl or iv_ptr
    uint8_t class_attached;  // as.singleton_class.attached_object
    uint8_t class_permanent; // permanent_classpath, as the byte whose lowest bit it is
    uint8_t class_path;      // classpath
};

// The version's own table, the newest for a later version, or NULL for one that is too old.
const struct ruby_layout *ruby_layout_nearest(const struct ruby_version *version);
const struct ruby_layout *ruby_layout_oldest(void);
bool ruby_layout_is_exact(const struct ruby_layout *layout, const struct ruby_version *version);
// A new string: "3.4.8".
char *ruby_version_text(const struct ruby_version *version);
