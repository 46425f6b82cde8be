// Where a profile goes: a file, which is replaced whole or not at all, or a stream.
// Under sudo it is opened and written with the caller's rights.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "format/format.h"

struct output;

// The arguments of format_write().
struct output_content {
    const struct format *format;
    const struct profile *profile;
    bool by_count;
    struct format_options options;
};

// Fails now if `path` cannot be written, before time is spent on a profile. "-" is standard output,
// which is then kept for the profile: whatever else would go there goes to standard error.
struct output *output_open(const char *path, bool is_binary, GError **error);
// Writes all that it will ever hold. A failure also sets errno, to 0 if the format refused.
bool output_write(struct output *output, const struct output_content *content, GError **error);
// The same for what is no profile. `write` refuses by failing the sink.
bool output_write_with(struct output *output, void (*write)(const void *content, struct sink *sink),
                       const void *content, GError **error);
void output_free(struct output *output);

// For messages.
const char *output_name(const struct output *output);
// Whether the write failed because its reader had seen enough, as with `| head`.
bool output_was_abandoned(const struct output *output);

typedef struct output output_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(output_t, output_free)
