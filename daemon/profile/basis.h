// What an estimated profile rests on, in words. It is worked out from the rows, so that it stays
// true through merges and filters.
#pragma once

#include "profile/profile.h"

// A new string, "estimated from 1,234 samples", of the profile or of its base. NULL if it is exact.
char *basis_describe(const struct profile *profile, bool of_base);
// A new array of strings: that and the count of requests, for a format with no title to hold them,
// and then the comments.
GPtrArray *basis_and_comments(const struct profile *profile);
// Whether basis_and_comments() would have made up this one.
bool basis_is_comment(const char *comment);
// The count of requests in such a comment, or 0.
int64_t basis_read_requests(const char *comment, bool of_base);
