// One of the things that a reading or a merge adds up: a file of either version, or a profile.
#pragma once

#include "base/cancel.h"
#include "store/archive.h"
#include "store/file_reader.h"
#include "store/label_level.h"

// What is known of a table of rows before it is read.
struct part_table {
    enum label_level level;
    uint32_t row_count; // 0 if it is not known
    bool is_thinned;
    const History__Section *section;
};

struct part {
    // With `archive`, the file. For a window that is not on disk, only its kind and times are set.
    struct segment segment;
    struct archive *archive;
    GBytes *content;
    const struct profile *profile;
    void *const *records; // by kind, of the window that the profile is of; may be NULL
    bool is_base;         // of a comparison
    GError *fault;        // why it cannot be read

    struct file_reader *reader; // in version 2
    struct part_table summary;
    struct part_table detail; // the same, unless there is a table with more labels
    // In version 1, these are known only once it has been read.
    struct profile_header header;
    GPtrArray *comments;
};

// The first two read the header, and set `fault` if they cannot.
struct part *part_of_file(struct archive *archive, const struct segment *segment);
struct part *part_of_content(GBytes *content);
// It borrows the profile, and sets the segment from it.
struct part *part_of_profile(const struct profile *profile);
void part_free(struct part *part);
// An array that owns its parts.
GPtrArray *parts_new(void);

// The smallest table that has the labels of `level`, or else the one that has the most.
const struct part_table *part_table_for(const struct part *part, enum label_level level);
// What part_read() needs while it runs.
int64_t part_memory(const struct part *part, const struct part_table *table);
bool part_read(struct part *part, const struct part_table *table, const struct row_sink *sink,
               struct cancel cancel, GError **error);
// Adds its time, period and comments.
void part_add_facts(const struct part *part, struct profile *profile);
// As digest.h has it. NULL, with `fault` set, if it cannot be read.
GArray *part_digest(struct part *part);
// A new one. NULL if it has none of that kind or, with `fault` set, if that cannot be read.
// `list` is as for file_reader_record(), and may be NULL.
void *part_record(struct part *part, enum record_kind kind, const void *list);

typedef struct part part_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(part_t, part_free)
