#include "base/text_file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

// Bounded, since the path may be a device's.
#define MAX_KIB  1024
#define MAX_SIZE ((size_t)MAX_KIB * 1024)
#define UTF8_BOM "\xef\xbb\xbf"

// Returns 0 or an errno.
static int read_start(const char *path, char *bytes, size_t capacity, size_t *size)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return errno;
    *size = fread(bytes, 1, capacity, file);

    const int cause = ferror(file) ? errno : 0;
    fclose(file);
    return cause;
}

// Windows PowerShell's `>` writes this. g_convert() would need modules that a container lacks.
static char *decode_utf16(const uint8_t *bytes, size_t size, bool is_big_endian)
{
    const size_t count = size / 2;
    g_autofree gunichar2 *units = g_new(gunichar2, count + 1);

    for (size_t i = 0; i < count; i++) {
        units[i] = (gunichar2)(bytes[2 * i + !is_big_endian] << 8 | bytes[2 * i + is_big_endian]);
        if (units[i] == 0)
            return NULL;
    }
    return size % 2 == 0 ? g_utf16_to_utf8(units, (glong)count, NULL, NULL, NULL) : NULL;
}

// `bytes` end in a NUL, which `size` does not count.
static char *decode(const char *bytes, size_t size)
{
    const bool is_big_endian = g_str_has_prefix(bytes, "\xfe\xff");

    if (size >= 2 && (is_big_endian || g_str_has_prefix(bytes, "\xff\xfe")))
        return decode_utf16((const uint8_t *)bytes + 2, size - 2, is_big_endian);
    if (strlen(bytes) != size)
        return NULL;
    return g_strdup(g_str_has_prefix(bytes, UTF8_BOM) ? bytes + strlen(UTF8_BOM) : bytes);
}

char *text_file_read(const char *path, GError **error)
{
    g_autofree char *bytes = g_malloc0(MAX_SIZE + 1);
    size_t size = 0;
    const int cause = read_start(path, bytes, MAX_SIZE + 1, &size);

    if (cause != 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "cannot read '%s': %s", path,
                    g_strerror(cause));
        return NULL;
    }
    if (size > MAX_SIZE) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is larger than %d KiB", path, MAX_KIB);
        return NULL;
    }

    char *text = decode(bytes, size);
    if (!text)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is binary, not text", path);
    return text;
}
