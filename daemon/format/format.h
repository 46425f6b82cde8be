// The formats that a profile can be written in.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "base/sink.h"
#include "profile/view.h"

enum audience {
    AUDIENCE_PEOPLE,  // names may be adjusted so that a viewer shows them whole
    AUDIENCE_SCRAPER, // names stay exact
};

struct format_options {
    enum audience audience;
    struct view view; // which the profile has been through already, but for its tables
    // Of the terminal that it goes to; 0 if it goes elsewhere.
    uint16_t columns;
    uint16_t rows;
};

// It stops early if the sink fails. One that refuses the profile fails the sink, before any output.
typedef void encode_fn(const struct profile *profile, const struct format_options *options,
                       struct sink *sink);

// The most working memory that an encoder takes, in bytes for each of these parts of a profile.
struct format_memory {
    uint16_t node;
    uint16_t row;
    uint16_t event;
    uint16_t frame;
    uint16_t function;
    uint16_t label_set;
};

struct format {
    const char *name;
    const char *const *extensions; // NULL-terminated, with their dots; the usual one first
    const char *content_type;
    bool is_binary;
    bool holds_comments;
    bool is_for_people; // and no program reads it
    bool has_tables;
    bool has_limit;
    bool shows_labels;
    bool uses_timeline;
    const char *on_decreases; // what becomes of negative amounts; NULL if they show as they are
    encode_fn *encode;
    struct format_memory memory;
};

const struct format *format_default(void);
// Both take any letter case, and fail with ERROR_USAGE and the choices.
const struct format *format_find(const char *name, GError **error);
// A file name with no extension at all gets `fallback`.
const struct format *format_for_path(const char *path, const struct format *fallback,
                                     GError **error);
// Fails with ERROR_USAGE if it has no use for one of the view's settings for tables. The message
// begins with the setting's name, as /profile has it.
bool format_check_view(const struct format *format, const struct view *view, GError **error);
// With `by_count`, it shows the counts in place of the weights.
void format_write(const struct format *format, const struct profile *profile, bool by_count,
                  const struct format_options *options, struct sink *sink);
// The same as one piece, for a profile that is known to be small. NULL if it is refused.
GBytes *format_encode(const struct format *format, const struct profile *profile, bool by_count,
                      const struct format_options *options);
// The most that writing it takes, beside the profile. This takes constant time.
int64_t format_memory(const struct format *format, const struct profile *profile);
// A new string: "pprof, collapsed".
char *format_list_names(void);
