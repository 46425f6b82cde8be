// The order of a comparison's rows.
//
// A method that was added also raises the totals of its hundred callers and of all that it calls,
// and may have no self time at all. So neither column alone finds it. What marks it out is that
// nearly all of its time is change. The method that is surest to have changed in that way is a
// *cause*; its stacks are set aside, and the rest is searched again.
#pragma once

#include "profile/ranking.h"

// Sets each rank's `is_noise` by that column, and moves those to the end.
void changes_set_noise_apart(struct ranking *ranking, const struct profile *profile, bool by_total);
// For a ranking of all rows by method: the causes come first, the largest first, and noise last.
// Returns how many causes there are. The ranker is of no use afterwards.
guint changes_put_causes_first(struct ranking *ranking, struct ranker *ranker,
                               const struct profile *profile);
