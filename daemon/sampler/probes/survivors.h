// Follows sampled objects from one collection to the next, by reading their slots.
//
// A dead object's slot soon holds another, often of the same class. Ages tell the two apart: the
// sampled one has aged with every marking since, and a successor has missed at least one. But ages
// end at three, so the slot must be read before a successor can be that old. The kernel wakes the
// daemon after each marking for that. If the look comes too late all the same, or a compaction has
// moved objects, one that may still live is lost, which is not the same as dead.
#pragma once

#include "bpf/vm_counters.h"
#include "ruby/heap/slot_state.h"
#include "sampler/probes/survival_rates.h"

enum fate {
    FATE_ALIVE,
    FATE_DEAD,
    FATE_MISSED, // lost, as too many collections went by; dead once its slot's object is
    FATE_MOVED,  // lost in a compaction
};

struct survivor {
    enum fate fate;
    enum life_stage stage; // of one that is lost, the last that it is known to have reached
    uint64_t stack;
    uint64_t size; // 0 until it has been read

    // The rest is private.
    uint32_t users;
    uint64_t address;
    enum life_stage slot_stage; // of the object that is in its slot, whichever that is
    uint64_t markings;          // the collector's counts when it was last judged
    uint64_t majors;
    uint64_t compactions;
    uint64_t contents;       // a hash of them, then
    int64_t vanished_ns;     // when its page was first found gone
    enum fate vanished_fate; // what that meant then
};

// One process's. It starts zeroed.
struct survivors {
    GPtrArray *alive;
    struct survival_rates rates;
    struct collector_state collector; // at the last look
    int64_t marked_ns;                // when that last showed a new marking
    int64_t marking_interval_ns;
    bool is_behind; // some object has yet to be judged
    bool is_final;  // the owner sets this for a look that no other will follow in time
};

// A new reference. `counters` are from the moment of its allocation.
struct survivor *survivors_add(struct survivors *survivors, uint64_t address, uint64_t stack,
                               const struct raw_counters *counters);
struct survivor *survivor_ref(struct survivor *survivor);
// It is followed until its last reference goes. NULL-safe.
void survivor_unref(struct survivor *survivor);

// Judges those that a collection has tried since the last look. Returns how soon the next look is
// due if nothing announces markings, or INT64_MAX.
int64_t survivors_look(struct survivors *survivors, const struct ruby *ruby, int64_t now_ns);
// Brings its size up to date.
void survivor_measure(struct survivor *survivor, const struct ruby *ruby);
void survivors_clear(struct survivors *survivors);
