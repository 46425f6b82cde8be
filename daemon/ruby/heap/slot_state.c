#include "ruby/heap/slot_state.h"

#include <errno.h>

#include "bpf/walk/collector.h"
#include "ruby/heap/pages.h"

#define WORD      sizeof(uint64_t)
#define WORD_BITS 64

#define BEFORE_SWEEP    1 // among a page's flags
#define AGE_SHIFT       5 // in an object's flags, before Ruby 3.3
#define AGE_BITS        2
#define FLAGS_TO_CONFIG 4 // GC.config's one setting lies this far before the collector's flags

static bool has_age_in_flags(const struct ruby_layout *layout)
{
    return layout->old_flags == RUBY_OLD_AGE << AGE_SHIFT;
}

bool collector_state_read(const struct ruby *ruby, struct collector_state *state)
{
    const struct ruby_vm *vm = ruby->vm;
    struct {
        uint8_t marks_fully;
        uint8_t padding[FLAGS_TO_CONFIG - 1];
        uint32_t flags;
    } head;
    struct {
        uint64_t minor;
        uint64_t major;
        uint64_t compactions;
    } counts;

    // In this order, a collection that begins between the two shows as one that is under way.
    if (!memory_read(&ruby->memory, vm->walk.gc_counts, &counts, sizeof(counts)) ||
        !memory_read(&ruby->memory, vm->walk.gc_flags - FLAGS_TO_CONFIG, &head, sizeof(head)))
        return false;
    const uint32_t flags = walk_gc_flags_from(head.flags, vm->walk.gc_running_bit);
    const bool is_marking = (flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING;

    *state = (struct collector_state){
        .begun = counts.minor + counts.major,
        .markings = counts.minor + counts.major - is_marking,
        .majors = counts.major,
        .compactions = counts.compactions,
        .is_busy = is_marking || flags & RUBY_GC_RUNNING,
        .ages_objects = !vm->layout->heap.minor_flag || head.marks_fully,
        .promotes_early = has_age_in_flags(vm->layout),
    };
    return true;
}

static uint32_t bits_at(const uint64_t *bitmap, size_t index, uint32_t mask)
{
    return (uint32_t)(bitmap[index / WORD_BITS] >> index % WORD_BITS) & mask;
}

enum slot_reading slot_state_read(const struct ruby *ruby, uint64_t address,
                                  struct slot_state *state)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const uint64_t page_size = UINT64_C(1) << layout->page.size_log;
    const struct page_bitmaps *bitmaps = &heap_layout_find(&ruby->vm->version)->bitmaps;
    uint64_t words[HEAP_DESCRIPTOR_WORDS];
    uint64_t descriptor;

    // The object first: if a sweep comes between, the marks still say that it is dead.
    *state = (struct slot_state){.object.address = address};
    if (!walk_read_words(&ruby->memory, &state->object) ||
        !memory_read(&ruby->memory, address & -page_size, &descriptor, sizeof(descriptor)) ||
        !memory_read(&ruby->memory, descriptor, words, heap_descriptor_size(bitmaps)))
        return errno == EFAULT ? SLOT_GONE : SLOT_UNKNOWN;

    const struct heap_page page = {
        .start = words[layout->page.start / WORD],
        .total_slots = walk_page_count(words[0], layout->page.total_slots),
        .slot_size = layout->page.has_slot_size ? walk_page_count(words[0], 0) : RUBY_SMALLEST_SLOT,
    };
    if (page.slot_size < RUBY_SMALLEST_SLOT || (page.start ^ address) >= page_size ||
        !walk_page_has_slot(&page, address))
        return SLOT_GONE;

    const uint64_t *bits = words + bitmaps->unprotected / WORD;
    const size_t index = address % page_size / RUBY_SMALLEST_SLOT;
    state->slot_size = page.slot_size;
    state->is_swept = !bits_at(words, bitmaps->flags * 8, BEFORE_SWEEP);
    state->is_unprotected = bits_at(bits, index, 1);
    state->is_marked = bits_at(bits + bitmaps->words, index, 1);
    state->age = has_age_in_flags(layout)
                     ? (uint32_t)(state->object.words[0] >> AGE_SHIFT) & RUBY_OLD_AGE
                     : bits_at(words + bitmaps->ages / WORD, index * AGE_BITS, RUBY_OLD_AGE);
    return SLOT_READ;
}
