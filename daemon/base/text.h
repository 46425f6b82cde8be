// Strings that came from a target or a client, and so may hold anything.
#pragma once

#include <stdbool.h>

#include <glib.h>

// NULL if `text` is valid UTF-8; else a new copy with U+FFFD for each bad byte.
char *text_mend_utf8(const char *text);
// A file's text as editors and Windows's shells save it, in UTF-8 and without a byte order mark.
GBytes *text_decode_file(GBytes *file, GError **error);
bool text_is_utf16(GBytes *file);
// A new copy that is one line of valid UTF-8 and cannot steer a terminal: control characters and
// bad bytes are written as \xNN.
char *text_printable(const char *text);
void text_append_printable(GString *to, const char *text);
// In a terminal's columns, for printable text.
size_t text_width(const char *text);
void text_cut_to_width(char *text, size_t width);
// A new string of at most that width: the end of printable text, after "…" if it was cut.
char *text_keep_end(const char *text, size_t width);
// Copies `text` to `*cursor`, moves the cursor past its terminator, and returns the copy.
const char *text_pack(char **cursor, const char *text);
