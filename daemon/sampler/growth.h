// Samples of memory, which count only if that memory lasts. The sampler's thread only.
//
// A source keeps each as a gain for as long as its memory stays. A subscription that is one window
// gets, at its end, the gains from within it that are left.
//
// History's windows are added up, and that would count a cache that is refilled all day as a leak.
// So they get each gain once, after it has lasted for GROWTH_RIPE_NS. If its memory goes later, the
// amount is set against that stack's next gains. The sum over a range is then how far each stack's
// memory rose above its earlier peak.
#pragma once

#include "sampler/held.h"
#include "sampler/subscriptions.h"

#define GROWTH_RIPE_NS   (10 * NS_PER_SECOND)
#define GROWTH_MAX_GAINS 4096 // of one process

struct gain {
    struct held *held; // NULL once nobody can ask for it any more
    uint64_t stack;
    int64_t time_ns;
    double count;
    double bytes;
    double scale; // how many like it it stands for, since others were thinned out
    bool is_exact;
    bool is_reported;      // to history
    double reported_bytes; // before scaling
};

// One process's. It starts zeroed.
struct growth {
    GHashTable *released; // by stack, the reported bytes that have gone since
};

// The subscriptions to a type that are one window each, or the others. A new array, which borrows.
GPtrArray *growth_subscribers(const GPtrArray *all, const struct profile_type *type,
                              bool are_one_window);

// Takes `held`.
struct gain gain_make(struct held *held, int64_t time_ns, double count, double bytes);
// Hands `share` of it to those whose window it lies in.
void gain_deliver(const struct gain *gain, double share, const GPtrArray *subscribers,
                  const struct profile_type *type);
bool gain_is_ripe(const struct gain *gain, int64_t now_ns);
// Frees the stack of one that history has had, unless one of these windows will want it.
void gain_shrink(struct gain *gain, const GPtrArray *windows);
// Draws whether it stays where each must be worth `least`, and if so scales it up to that.
bool gain_survives_thinning(struct gain *gain, double worth, double least);
void gain_clear(struct gain *gain);

// Hands history `share` of it, less what its stack has released.
void growth_report(struct growth *growth, struct gain *gain, double share,
                   const GPtrArray *histories, const struct profile_type *type, int64_t now_ns);
// Its memory has gone.
void growth_release(struct growth *growth, const struct gain *gain);
void growth_clear(struct growth *growth);
