// A profile's total by service. It rides in a history file's gzip header, which other readers skip,
// so that a week's timeline needs only the start of each file.
#pragma once

#include "profile/profile.h"

#define DIGEST_MAX_SIZE 16384 // with the header around it

struct service_total {
    char *service; // "" for the samples without one, and for all but the largest services
    int64_t weight;
};

// Both return an array that owns its `struct service_total`s. A file without a digest gives none.
GArray *digest_make(const struct profile *profile);
GArray *digest_read(GBytes *file_start);
// The profile as a history file.
GBytes *digest_encode_with(const struct profile *profile);
