// What tables and graphs sum up from a profile's rows, and how sure that is.
#pragma once

#include "profile/profile.h"

// Sums of weights. `base` has the sign that it had before it became a comparison's base.
struct amounts {
    int64_t now;
    int64_t base;
    // The squares of their standard errors, which are 0 for exact amounts:
    double now_variance;
    double base_variance;
    // Parts of `now`:
    int64_t compiled;     // in a JIT's code
    int64_t not_compiled; // elsewhere, in a process that had one on
    int64_t without_jit;  // in a process that had none on
};

void amounts_add_row(struct amounts *amounts, const struct profile_row *row);
void amounts_add(struct amounts *amounts, const struct amounts *more);
// New strings, in the profile's unit and with only the digits that the samples support. A change
// that is a rise has a "+".
char *amounts_format_now(const struct amounts *amounts, const struct profile *profile);
char *amounts_format_base(const struct amounts *amounts, const struct profile *profile);
char *amounts_format_change(const struct amounts *amounts, const struct profile *profile);
// Of `whole`, without the sign "%".
char *amounts_format_percent(const struct amounts *amounts, int64_t whole, int decimals);

// The standard error of its change, were both sides samples of the same work. 0 if it is exact.
double amounts_change_error(const struct amounts *amounts, const struct profile *profile);
// The size of its change in such errors, also for few samples. An exact change is infinite.
double amounts_change_score(const struct amounts *amounts, const struct profile *profile);
// The score that a change must pass to be more than chance, as one of so many that are looked
// at. Chance then passes it in fewer than one report in a hundred.
double amounts_noise_limit(size_t candidates);
bool amounts_have_changed(const struct amounts *amounts, const struct profile *profile,
                          double noise_limit);
