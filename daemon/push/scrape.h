// A profile as a scraper gets it. A scrape is one request to Pyroscope, so unlike a push it cannot
// be split, and has to be made small enough.
#pragma once

#include "profile/profile.h"

// Totals stay exact, for each set of labels that is left too, and comments say what was given up.
void scrape_fit(struct profile *profile);
