#include "base/text.h"

#include <stdbool.h>
#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

char *text_mend_utf8(const char *text)
{
    return g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
}

static bool has_mark(GBytes *file, const char *mark)
{
    return g_bytes_get_size(file) >= strlen(mark) &&
           memcmp(g_bytes_get_data(file, NULL), mark, strlen(mark)) == 0;
}

bool text_is_utf16(GBytes *file)
{
    return has_mark(file, "\xff\xfe") || has_mark(file, "\xfe\xff");
}

GBytes *text_decode_file(GBytes *file, GError **error)
{
    const size_t mark = has_mark(file, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    size_t size = 0;
    const char *bytes = g_bytes_get_data(file, &size);

    if (!text_is_utf16(file))
        return g_bytes_new_from_bytes(file, mark, size - mark);

    char *text = g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, &size, error);
    return text ? g_bytes_new_take(text, size) : NULL;
}

// Format characters include the overrides that reorder a line.
static bool is_printable(gunichar character)
{
    if (!g_unichar_validate(character))
        return false;

    const GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void text_append_printable(GString *to, const char *text)
{
    while (*text) {
        size_t plain = 0;

        while (text[plain] >= ' ' && text[plain] <= '~')
            plain++;
        g_string_append_len(to, text, (gssize)plain);
        text += plain;
        if (!*text)
            return;

        const gunichar character = g_utf8_get_char_validated(text, -1);
        if (is_printable(character)) {
            g_string_append_unichar(to, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(to, "\\x%02x", (unsigned char)*text);
            text++;
        }
    }
}

char *text_printable(const char *text)
{
    GString *printable = g_string_new(NULL);

    text_append_printable(printable, text);
    return g_string_free(printable, FALSE);
}

static size_t width_of_first(const char *text)
{
    const gunichar character = g_utf8_get_char(text);

    return g_unichar_iszerowidth(character) ? 0 : 1 + (size_t)g_unichar_iswide(character);
}

size_t text_width(const char *text)
{
    size_t width = 0;

    for (; *text; text = g_utf8_next_char(text))
        width += width_of_first(text);
    return width;
}

void text_cut_to_width(char *text, size_t width)
{
    for (; *text && width_of_first(text) <= width; text = g_utf8_next_char(text))
        width -= width_of_first(text);
    *text = '\0';
}

char *text_keep_end(const char *text, size_t width)
{
    size_t left = text_width(text);

    if (left <= width)
        return g_strdup(text);
    for (; *text && left >= width; text = g_utf8_next_char(text))
        left -= width_of_first(text);
    return g_strconcat("…", text, NULL);
}

const char *text_pack(char **cursor, const char *text)
{
    char *copy = *cursor;

    *cursor = stpcpy(copy, text) + 1;
    return copy;
}
