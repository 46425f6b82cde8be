// A recording of the bytes that the daemon read from a real Ruby. The functions of
// process/memory.h read the one that is in use. The rest of each of its pages is zero.
#pragma once

#include "process/memory.h"
#include "ruby/binary.h"

struct image_read {
    uint64_t address;
    uint64_t size;
};

struct image {
    struct ruby_image ruby;
    GHashTable *pages;
    pid_t source;  // if not 0, reads go to this process, and are recorded
    GArray *reads; // of struct image_read; if not NULL, those that succeed are added
};

struct image *image_new(void);
struct image *image_load(const char *path);
void image_free(struct image *image);
void image_save(const struct image *image, const char *path);
void image_use(struct image *image);
// The aligned word that holds `address`, in the image in use; NULL if its page is missing.
uint64_t *image_word(uint64_t address);
