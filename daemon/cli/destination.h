// The format and the file that `record` and `report` write.
#pragma once

#include "cli/output.h"
#include "format/format.h"

// As typed.
typedef struct destination_flags {
    char *file;
    char *format;
    gboolean by_thread;
    char *by;
    char *sort;
    char *limit;
    char *focus;
    gboolean hides_gems;
    gboolean shows_idle;
    char *per;
} destination_flags_t;

// Entries for cli/options.h.
// clang-format off
#define DESTINATION_VIEW_FLAGS(flags)                                                              \
    {"by", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->by,                                              \
     "A table by this label, like endpoint, state, class or version", "LABEL"},                    \
    {"by-thread", 0, 0, G_OPTION_ARG_NONE, &(flags)->by_thread,                                    \
     "In a summary, give each thread a table of its own", NULL},                                   \
    {"sort", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->sort,                                          \
     "One of self, total (the order of a summary)", "COLUMN"},                                     \
    {"limit", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->limit,                                        \
     "The most rows in a table; 0 is all (default on a terminal: a screenful)", "N"},              \
    {"focus", 0, 0, G_OPTION_ARG_FILENAME, &(flags)->focus,                                        \
     "Only stacks through a frame whose name or file matches", "REGEX"},                           \
    {"hide-gems", 0, 0, G_OPTION_ARG_NONE, &(flags)->hides_gems,                                   \
     "Charge gems to the code that called them", NULL},                                            \
    {"idle", 0, 0, G_OPTION_ARG_NONE, &(flags)->shows_idle,                                        \
     "In wall time, also show threads that only wait for work", NULL}
// clang-format on

// A new string for --format. Shell completion reads the choices from it.
char *destination_format_help(void);
// The format that the flags choose, or else `fallback`, which may be NULL. Fails with ERROR_USAGE.
bool destination_format(const struct destination_flags *flags, const struct format *fallback,
                        const struct format **format, GError **error);
// For that format. Fails with ERROR_USAGE.
bool destination_view(const struct destination_flags *flags, const struct format *format,
                      struct view *view, GError **error);
void destination_flags_clear(struct destination_flags *flags);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(destination_flags_t, destination_flags_clear)
