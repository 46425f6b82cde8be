// Reads a command's flags, and prints its help.
#pragma once

#include <stdbool.h>

#include <glib.h>

struct syntax {
    const char *usage; // what follows "rbloupe "
    const char *summary;
    // Values are read as G_OPTION_ARG_FILENAME or _FILENAME_ARRAY, which no locale alters.
    const GOptionEntry *flags;
    char **subject;         // if set, it gets the one word that is no flag, as a new string
    char ***operands;       // likewise, for any number of them
    bool reads_environment; // --some-flag is also RBLOUPE_SOME_FLAG; the flag wins
};

// `arguments` start with the command's name. `*command` becomes those after `--`, or NULL.
// False if there is no more to do: `error` is set, or the help was asked for and printed.
bool options_parse(const struct syntax *syntax, char **arguments, char ***command, GError **error);
