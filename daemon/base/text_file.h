// A small text file that a setting names: a token, a key or a login.
#pragma once

#include <glib.h>

// A new string: its bytes, without a UTF-8 byte-order mark or the white space around them. A NUL
// byte is refused, and so UTF-16 is. Fails with ERROR_USAGE.
char *text_file_read(const char *path, GError **error);
