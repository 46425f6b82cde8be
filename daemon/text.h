// Strings that came from a target or a client, and so may hold anything.
#pragma once

// NULL if `text` is valid UTF-8; else a new copy with U+FFFD for each bad byte.
char *text_mend_utf8(const char *text);
// A new copy that is one line of valid UTF-8 and cannot steer a terminal: control characters and
// bad bytes are written as \xNN.
char *text_printable(const char *text);
// Copies `text` to `*cursor`, moves the cursor past its terminator, and returns the copy.
const char *text_pack(char **cursor, const char *text);
