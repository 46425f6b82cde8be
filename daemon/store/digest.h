// A total by service. It lies at the start of a history file, so that a week's timeline needs
// nothing else.
#pragma once

#include "profile/row_table.h"

struct service_total {
    char *service; // "" for the samples without one, and for all but the largest services
    int64_t weight;
};

// Each returns an array that owns its `struct service_total`s.
GArray *digest_new(void);
GArray *digest_make(const struct row_table *rows);
// From the gzip header of a file of version 1. One without a digest gives none.
GArray *digest_read_v1(GBytes *file_start);

void digest_append(GArray *digest, const char *service, int64_t weight);
