// The unit in which a comparison is fair, and what the comparison then says as a whole.
#pragma once

#include "profile/amounts.h"
#include "profile/view.h"

#define FAIRNESS_PER_REQUEST "per request"

// `whole` is the sum of the rows that count. It sets no title and no verdict.
bool fairness_choose(const struct profile *profile, enum view_unit unit,
                     const struct amounts *whole, struct comparison_terms *terms, GError **error);

// Both are parts of the base, and infinite if that has nothing. The profile is view_apply()'s.
struct growth {
    double change;
    double margin; // for sampling error
};

struct growth fairness_growth(const struct profile *profile);
// A new string: "Per request: 22 ms, against 15 ms in the base: +48% ± 6%".
char *fairness_verdict(const struct profile *profile);
