#include "ruby/layout.h"

#include <glib.h>

// Oldest first.
// clang-format off
static const struct ruby_layout layouts[] = {
    {
        .major = 2, .minor = 7,
        .nil = 8, .old_flags = 0x60, .moved_destination = 8, .string_embedded = 16,
        .array_length_mask = 0x18000, .encoding_entry_size = 24, .shared_mask = 0xfffffff0,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 56, .context_thread = 56, .has_ractors = false, .vm_main_thread = 192,
        .thread_vm = 24, .thread_context = 32, .thread_native = 0, .native_pthread = 72,
        .thread_status = 80, .thread_queue_node = 88,
        .thread_name_near = 360, .vm_heap_near = 1152, .gc_flags = 16,
        .heap = {.allocations = 24, .pools = 40, .pool_count = 1, .pool_size = 144,
                 .slots = 64, .tomb_slots = 136, .freed = 56, .final = 72, .cause = 44},
        .page = {.size_log = 14, .total_slots = 0, .free_slots = 2, .start = 24, .freelist = 32},
        .cache = {.pool_size = 24, .page = 16},
        .first_line_is_fixnum = true, .body_lines = 120, .body_parent = 168, .line_entry_size = 8,
        .class_storage = CLASS_IN_TABLE, .singleton_flag = 0x1000, .class_extension = 24,
        .class_super = 16, .class_methods = 16, .class_variables = 8,
    },
    {
        .major = 3, .minor = 0,
        .nil = 8, .old_flags = 0x60, .moved_destination = 16, .string_embedded = 16,
        .array_length_mask = 0x18000, .encoding_entry_size = 24, .shared_mask = 0xfffffff0,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 56, .context_thread = 56, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 40, .thread_native = 0, .native_pthread = 80,
        .thread_status = 88, .thread_queue_node = 96,
        .thread_name_near = 384, .vm_heap_near = 1088, .gc_flags = 16,
        .heap = {.allocations = 24, .pools = 40, .pool_count = 1, .pool_size = 144,
                 .slots = 64, .tomb_slots = 136, .freed = 64, .final = 72, .cause = 44},
        .page = {.size_log = 14, .total_slots = 0, .free_slots = 2, .start = 24, .freelist = 32},
        .cache = {.pool_size = 16, .page = 8},
        .first_line_is_fixnum = true, .body_lines = 120, .body_parent = 168, .line_entry_size = 8,
        .class_storage = CLASS_IN_TABLE, .singleton_flag = 0x1000, .class_extension = 24,
        .class_super = 16, .class_methods = 16, .class_variables = 8,
    },
    {
        .major = 3, .minor = 1,
        .nil = 8, .old_flags = 0x60, .moved_destination = 16, .string_embedded = 16,
        .array_length_mask = 0x18000, .encoding_entry_size = 24, .shared_mask = 0xffffffe0,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 64, .context_thread = 48, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 40, .thread_native = 0, .native_pthread = 80,
        .thread_status = 92, .thread_queue_node = 104,
        .thread_name_near = 352, .vm_heap_near = 1104, .gc_flags = 16,
        .heap = {.allocations = 24, .pools = 40, .pool_count = 1, .pool_size = 160,
                 .slots = 80, .tomb_slots = 152, .count = 56, .time = 88, .cause = 44,
                 .freed = 64, .final = 72},
        .page = {.size_log = 14, .has_slot_size = true, .total_slots = 2, .free_slots = 4,
                 .start = 32, .freelist = 40},
        .cache = {.pool_size = 16, .page = 8},
        .first_line_is_fixnum = true, .body_lines = 120, .body_parent = 168, .line_entry_size = 12,
        .class_storage = CLASS_IN_TABLE, .singleton_flag = 0x1000, .class_extension = 24,
        .class_super = 16, .class_methods = 16, .class_variables = 8,
    },
    {
        .major = 3, .minor = 2,
        .nil = 4, .old_flags = 0x60, .moved_destination = 16, .string_embedded = 24,
        .array_length_mask = 0x3f8000, .encoding_entry_size = 24, .shared_mask = 0xffffffe0,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 64, .context_thread = 48, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 48, .thread_native = 40, .native_pthread = 8,
        .thread_status = 112, .thread_queue_node = 56,
        .thread_name_near = 304, .vm_heap_near = 1128, .gc_flags = 16,
        .heap = {.allocations = 24, .pools = 40, .pool_count = 5, .pool_size = 200,
                 .slots = 120, .tomb_slots = 192, .count = 56, .time = 72, .cause = 44,
                 .freed = 64, .final = 72},
        .page = {.size_log = 16, .has_slot_size = true, .total_slots = 2, .free_slots = 4,
                 .start = 32, .freelist = 40},
        .cache = {.pool_size = 16, .page = 8},
        .first_line_is_fixnum = false, .body_lines = 112, .body_parent = 160, .line_entry_size = 12,
        .class_storage = CLASS_IN_SHAPE, .singleton_flag = 0x1000, .class_extension = 0,
        .class_super = 16, .class_methods = 24, .class_variables = 32,
    },
    {
        .major = 3, .minor = 3,
        .nil = 4, .old_flags = 0x20, .moved_destination = 16, .string_embedded = 24,
        .array_length_mask = 0x3f8000, .encoding_entry_size = 24, .shared_mask = 0x60,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 56, .context_thread = 48, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 48, .thread_native = 40, .native_pthread = 16,
        .thread_queue_node = 72,
        .thread_name_near = 432, .vm_heap_near = 1304, .gc_flags = 16,
        .heap = {.pools = 32, .pool_count = 5, .pool_size = 224, .slots = 144, .tomb_slots = 216,
                 .pool_allocations = 48, .count = 56, .time = 64, .sweep_time = 88, .cause = 44,
                 .pool_freed = 56, .final = 72},
        .page = {.size_log = 16, .has_slot_size = true, .total_slots = 2, .free_slots = 4,
                 .start = 32, .freelist = 40},
        .cache = {.pool_size = 16, .page = 8},
        .first_line_is_fixnum = false, .body_lines = 112, .body_parent = 160, .line_entry_size = 12,
        .class_storage = CLASS_IN_FIELDS, .singleton_flag = 0x1000, .class_extension = 0,
        .class_super = 16, .class_methods = 24,
        .class_attached = 128, .class_permanent = 149, .class_path = 152,
    },
    {
        .major = 3, .minor = 4,
        .nil = 4, .old_flags = 0x20, .moved_destination = 16, .string_embedded = 24,
        .array_length_mask = 0x3f8000, .encoding_entry_size = 24, .shared_mask = 0x60,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 56, .context_thread = 48, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 48, .thread_native = 40, .native_pthread = 16,
        .thread_queue_node = 72,
        .fences_frame_push = true, .thread_name_near = 448, .vm_heap_near = 1296, .gc_flags = 20,
        .heap = {.pools = 40, .pool_count = 5, .pool_size = 144, .slots = 136,
                 .pool_allocations = 32, .count = 56, .time = 64, .sweep_time = 88, .cause = 44,
                 .pool_freed = 40, .pool_final = 48, .minor_flag = 0x400},
        .page = {.size_log = 16, .has_slot_size = true, .total_slots = 2, .free_slots = 4,
                 .start = 40, .freelist = 48},
        .cache = {.pool_size = 16, .page = 8, .is_apart = true},
        .first_line_is_fixnum = false, .body_lines = 112, .body_parent = 160, .line_entry_size = 12,
        .class_storage = CLASS_IN_FIELDS, .singleton_flag = 0x2000, .class_extension = 0,
        .class_super = 16, .class_methods = 24,
        .class_attached = 128, .class_permanent = 149, .class_path = 152,
    },
    {
        .major = 4, .minor = 0,
        .nil = 4, .old_flags = 0x20, .moved_destination = 16, .string_embedded = 24,
        .array_length_mask = 0x3f8000, .encoding_entry_size = 32, .shared_mask = 0x60,
        .definition_serial = 40, .id_storage = IDS_IN_ARRAYS, .gc_running_bit = 5,
        .frame_size = 56, .context_thread = 48, .has_ractors = true, .vm_main_thread = 40,
        .thread_vm = 32, .thread_context = 48, .thread_native = 40, .native_pthread = 16,
        .thread_queue_node = 72,
        .fences_frame_push = true, .thread_name_near = 448, .vm_heap_near = 1248, .gc_flags = 28,
        .heap = {.pools = 40, .pool_count = 5, .pool_size = 152, .slots = 144,
                 .pool_allocations = 40, .count = 56, .time = 64, .sweep_time = 88, .cause = 44,
                 .pool_freed = 48, .pool_final = 56, .minor_flag = 0x400},
        .page = {.size_log = 16, .has_slot_size = true, .total_slots = 2, .free_slots = 4,
                 .start = 40, .freelist = 48},
        .cache = {.pool_size = 24, .page = 8, .uncounted = 16, .is_apart = true},
        .first_line_is_fixnum = false, .body_lines = 112, .body_parent = 168, .line_entry_size = 12,
        .class_storage = CLASS_IN_FIELDS, .singleton_flag = 0x2000, .class_extension = 0,
        .class_super = 32, .class_methods = 48,
        .class_attached = 136, .class_permanent = 149, .class_path = 152,
    },
    {
        .major = 4, .minor = 1,
        .snapshot = {.date = "2026-08-07", .gc_counts = 2456, .measure_bit = 13},
        .nil = 4, .old_flags = 0x20, .moved_destination = 16, .string_embedded = 24,
        .array_length_mask = 0x3f8000, .encoding_entry_size = 32, .shared_mask = 0x60,
        .definition_serial = 48, .id_storage = IDS_IN_DATA,
        .frame_size = 56, .context_thread = 48, .context_machine = 184, .has_ractors = true,
        .vm_main_thread = 56, .thread_vm = 32, .thread_context = 48, .thread_native = 40,
        .native_pthread = 16, .thread_queue_node = 72, .fences_frame_push = true,
        .thread_name_near = 456,
        .ractor_heap_near = 552, .vm_barriers = 144, .gc_flags = 76, .gc_running_bit = 6,
        .heap = {.pools = 88, .pool_count = 12, .pool_size = 176, .slots = 168,
            .pool_allocations = 32, .has_wall_time = true, .count = 128, .time = 136,
            .sweep_time = 160, .cause = 76, .minor_flag = 0x400},
        .body_lines = 112, .body_parent = 168, .line_entry_size = 12,
        .class_storage = CLASS_IN_FIELDS, .singleton_flag = 0x2000, .class_super = 32,
        .class_methods = 56, .class_attached = 128, .class_permanent = 140, .class_path = 48,
    },
};
// clang-format on

const struct ruby_layout *ruby_layout_nearest(const struct ruby_version *version)
{
    for (size_t i = G_N_ELEMENTS(layouts); i-- > 0;) {
        if (layouts[i].major < version->major ||
            (layouts[i].major == version->major && layouts[i].minor <= version->minor))
            return &layouts[i];
    }
    return NULL;
}

const struct ruby_layout *ruby_layout_oldest(void)
{
    return &layouts[0];
}

bool ruby_layout_is_exact(const struct ruby_layout *layout, const struct ruby_version *version)
{
    return layout->major == version->major && layout->minor == version->minor;
}

char *ruby_version_text(const struct ruby_version *version)
{
    return g_strdup_printf("%u.%u.%u", version->major, version->minor, version->patch);
}
