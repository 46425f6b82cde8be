// A small text file that a setting names, as any editor may have saved it.
#pragma once

#include <glib.h>

// A new string, without a byte-order mark; UTF-16 is decoded. Fails with ERROR_USAGE.
char *text_file_read(const char *path, GError **error);
