// Turns samples that were taken by chance into amounts. All probes that are not exact use it.
//
// A sample stands for its own amount divided by the chance that it had. That is right on average,
// whatever the program does. The VM often knows the true total too, so samples wait in a batch, and
// are then scaled alike to the total of their time. But they are stretched only as far as chance
// and a crowded CPU (probes/crowding.h) can explain: a total beyond that comes from something that
// no sample saw, and is not observed.
//
// Time with the probes in throughout and time with only looks (probes/looks.h) have a batch each,
// so that the few samples of the one never decide the other's amounts.
#pragma once

#include "sampler/probes/survivors.h"
#include "sampler/probes/tracker.h"

struct observation {
    struct held *held;
    int64_t time_ns;
    double count;
    double weight;
    uint32_t look;             // 0 if it was drawn by itself
    uint32_t tag;              // the tracker's own
    struct survivor *survivor; // a reference to an allocation's object, if that is followed
};

struct batch {
    GArray *observations; // NULL if there are none
    uint32_t draws;       // looks, and observations outside any
    int64_t since_ns;     // 0 if no time has passed
    int64_t total;        // of the weights
    double waits_per_run; // the most in its time, if that had only looks
};

// Starts zeroed.
struct estimator {
    struct batch throughout;
    struct batch in_looks;
};

#define TOTAL_UNKNOWN INT64_MIN

// Takes its `held`, and sets its `look`. The amounts are already divided by the kernel's chance,
// but not by the look's.
void estimator_add(struct estimator *estimator, const struct feed *feed,
                   struct observation observation);
// Adds what the VM has counted in the time up to the reading, or TOTAL_UNKNOWN.
void estimator_count(struct estimator *estimator, const struct reading *reading, int64_t amount);
// The next batch that must be flushed now, or NULL. It may be revised first.
struct batch *estimator_due(struct estimator *estimator, const struct reading *reading);
void batch_flush(struct batch *batch, const struct feed *feed, const struct reading *reading);
// Counts, and flushes what is due.
void estimator_poll(struct estimator *estimator, const struct feed *feed,
                    const struct reading *reading, int64_t amount);
void estimator_clear(struct estimator *estimator);

// The sum of the weights from before the reading.
double batch_weight(const struct batch *batch, const struct reading *reading);
// What a flush would multiply them by.
double batch_factor(const struct batch *batch, const struct reading *reading);
