#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

// Bounded, since the path may be a device's.
#define MAX_KIB  1024
#define MAX_SIZE ((size_t)MAX_KIB * 1024)
#define UTF8_BOM "\xef\xbb\xbf"

char *text_file_read(const char *path, GError **error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    g_autoptr(GString) text = fd < 0 ? NULL : file_read_start(fd, MAX_SIZE + 1);
    const int cause = errno;

    if (fd >= 0)
        close(fd);
    if (!text) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "cannot read '%s': %s", path,
                    g_strerror(cause));
        return NULL;
    }
    if (text->len > MAX_SIZE) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is larger than %d KiB", path, MAX_KIB);
        return NULL;
    }
    // Windows PowerShell's `>` writes UTF-16, which looks like any other text in an editor.
    if (strlen(text->str) != text->len) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is binary or UTF-16: it holds NUL bytes; convert UTF-16 with "
                    "`iconv -f UTF-16 -t UTF-8`, or write the file with PowerShell's "
                    "`Set-Content -Encoding ascii`",
                    path);
        return NULL;
    }
    if (g_str_has_prefix(text->str, UTF8_BOM))
        g_string_erase(text, 0, strlen(UTF8_BOM));
    return g_strstrip(g_string_free(g_steal_pointer(&text), FALSE));
}
