// Where a heap page's descriptor has its fields.
#pragma once

#include <linux/types.h>

// Offsets in struct heap_page. Its counts take 16 bits each, and all lie in its first word.
struct heap_page_layout {
    __u8 size_log;      // HEAP_PAGE_ALIGN_LOG
    __u8 has_slot_size; // as its first field; else every slot is of the least size
    __u8 total_slots;
    __u8 free_slots;
    __u8 start;
    __u8 freelist;
};
