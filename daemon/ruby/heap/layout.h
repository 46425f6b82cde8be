// How each minor version lays out its heap and the objects in it, beyond what stacks need.
#pragma once

#include "ruby/layout.h"

#define WORD_BYTES 8

// The types that bpf/walk/abi.h has no use for.
enum {
    RUBY_T_NONE = 0x00,
    RUBY_T_FLOAT = 0x04,
    RUBY_T_REGEXP = 0x06,
    RUBY_T_HASH = 0x08,
    RUBY_T_STRUCT = 0x09,
    RUBY_T_BIGNUM = 0x0a,
    RUBY_T_FILE = 0x0b,
    RUBY_T_MATCH = 0x0d,
    RUBY_T_COMPLEX = 0x0e,
    RUBY_T_RATIONAL = 0x0f,
    RUBY_T_ZOMBIE = 0x1d,
};

// The kinds of internal objects that have the same number in every version.
enum {
    IMEMO_ENVIRONMENT = 0,
    IMEMO_CREF = 1,
    IMEMO_ENTRY = 6,
    IMEMO_ISEQ = 7,
};

#define RUBY_IMEMO_SHIFT      12
#define RUBY_HAS_GENERIC      (1U << 10) // FL_EXIVAR, before 4.0
#define RUBY_HASH_HAS_TABLE   (1U << 15)
#define RUBY_HASH_BOUND_SHIFT 20
#define RUBY_HASH_BOUND_MASK  0xf
#define RUBY_HASH_SMALL_PAIRS 8
#define RUBY_STRUCT_SHIFT     13
#define RUBY_BIGNUM_EMBEDDED  (1U << 14)
#define RUBY_OBJECT_EMBEDDED  (1U << 13) // before 4.0
#define RUBY_OBJECT_APART     (1U << 16) // from 4.0 on
#define RUBY_DATA_IS_TYPED    (1U << 6)  // likewise
#define RUBY_ENV_ESCAPED      0x0004
#define RUBY_SHAPE_SHIFT      32

// Word indexes.
enum {
    OBJECT_FIRST = 2, // after the flags and the class
    STRING_CAPACITY = 4,
    STRING_SHARED = 4,
    ARRAY_CAPACITY = 3,
    ARRAY_SHARED = 3,
    ENVIRONMENT_ISEQ = 1,
    ENVIRONMENT_POINTER = 2,
    ENVIRONMENT_VALUES = 3,
    ENVIRONMENT_SIZE = 4,
};

enum variable_storage {
    VARIABLES_BY_CLASS,  // the class has a table of each name's index
    VARIABLES_BY_SHAPE,  // the object's shape has the names
    VARIABLES_IN_FIELDS, // likewise, but all except plain objects keep theirs in an internal object
};

// Offsets in struct heap_page, beside those of bpf/page_layout.h.
struct page_bitmaps {
    uint8_t flags;       // whose lowest bit is before_sweep
    uint8_t unprotected; // wb_unprotected_bits, which mark_bits follows
    uint8_t words;       // in each
    uint16_t ages;       // age_bits; 0 if an object's flags hold its age
};

struct shape_layout {
    uint8_t size;
    uint8_t parent;
    uint8_t count;      // next_iv_index, which capacity follows
    uint8_t count_size; // of each of the two
    uint8_t type;
    uint8_t complex_type; // SHAPE_OBJ_TOO_COMPLEX; 0 if a bit of the shape's id says so
};

// Offsets in rb_iseq_constant_body.
struct body_layout {
    uint16_t size;
    uint8_t locals;       // local_table
    uint8_t catches;      // catch_table
    uint8_t caches;       // is_entries, which call_data follows
    uint8_t counts;       // local_table_size, which the counts of caches and then ci_size follow
    uint8_t cache_counts; // how many of those there are
    uint8_t cache_words;  // in an inline cache
    uint8_t call_words;   // in a call's data
};

// Offsets in rb_execution_context_t.
struct context_layout {
    uint8_t storage; // local_storage
    uint8_t values;  // the end of what the collector marks
    uint8_t machine; // machine.stack_start
};

struct heap_objects_layout {
    uint32_t major;
    uint32_t minor;

    uint8_t page_list;       // heap_pages.sorted, which lies this far before profile.minor_gc_count
    bool page_list_has_size; // it is a darray; else the count follows the pointer
    struct page_bitmaps bitmaps;

    uint8_t undefined;     // Qundef
    uint16_t shared_flag;  // ELTS_SHARED
    uint8_t struct_mask;   // RSTRUCT_EMBED_LEN_MASK, shifted down
    bool embeds_tables;    // a hash has its table in its slot
    bool flags_typed_data; // a flag marks a typed object, whose type is its fourth word
    uint8_t call_cache;    // imemo_callcache; 0 if there are none
    uint8_t fields;        // imemo_fields; likewise
    const char *const *imemo_names;

    enum variable_storage variables;
    bool indexes_by_entry; // a class's table leads to a structure that starts with the index
    struct shape_layout shape;

    // From a class's extension if it is apart, else from the class:
    uint8_t class_variables; // iv_tbl, iv_ptr or fields_obj
    uint8_t class_constants; // const_tbl, which callable_m_tbl and then any cc_tbl follow
    uint8_t extension_words; // 0 if it is not apart
    // subclasses, where that stays set once there has been one; else 0
    uint8_t class_subclasses;

    struct body_layout body;
    struct context_layout context;
};

// NULL unless there is one for this very version.
const struct heap_objects_layout *heap_layout_find(const struct ruby_version *version);
