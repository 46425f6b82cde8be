// The format and the file that `record` and `report` write.
#pragma once

#include "cli/output.h"
#include "format/format.h"

// As typed.
typedef struct destination_flags {
    char *file;
    char *format;
    gboolean by_thread;
} destination_flags_t;

#define DESTINATION_BY_THREAD_HELP "In a summary, give each thread a table of its own"

// A new string for --format. Shell completion reads the choices from it.
char *destination_format_help(void);
// The format that the flags choose, or else `fallback`, which may be NULL. Fails with ERROR_USAGE.
bool destination_format(const struct destination_flags *flags, const struct format *fallback,
                        const struct format **format, GError **error);
void destination_flags_clear(struct destination_flags *flags);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(destination_flags_t, destination_flags_clear)
