#include "process/maps.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "process/procfs.h"

#define MAPS_LIMIT (32U << 20)

static void mapping_clear(void *item)
{
    g_free(((struct mapping *)item)->path);
}

// Reads a number and steps over the one character that ends it.
static uint64_t take_number(const char **text, unsigned int base)
{
    char *end;
    const uint64_t number = g_ascii_strtoull(*text, &end, base);

    *text = *end ? end + 1 : end;
    return number;
}

// START-END rwxp OFFSET MAJOR:MINOR INODE   PATH
static bool parse_line(const char *line, bool wants_code, struct mapping *mapping)
{
    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    if (strnlen(line, 5) < 5 || mapping->end <= mapping->start ||
        (wants_code ? line[2] != 'x' : !g_str_has_prefix(line, "rw-p")))
        return false;
    line += 5;
    mapping->offset = take_number(&line, 16);
    const unsigned int major_number = (unsigned int)take_number(&line, 16);
    mapping->device = makedev(major_number, (unsigned int)take_number(&line, 16));
    mapping->inode = take_number(&line, 10);
    line += strspn(line, " ");
    if (wants_code ? !mapping->inode && strcmp(line, "[vdso]") != 0 : mapping->inode != 0)
        return false;
    mapping->path = g_strdup(line);
    return true;
}

static GArray *parse(const char *text, bool wants_code)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_autoptr(GString) line = g_string_new(NULL);

    g_array_set_clear_func(mappings, mapping_clear);
    while (*text) {
        const char *end = strchrnul(text, '\n');
        struct mapping mapping;

        g_string_append_len(g_string_truncate(line, 0), text, end - text);
        if (parse_line(line->str, wants_code, &mapping))
            g_array_append_val(mappings, mapping);
        text = *end ? end + 1 : end;
    }
    return mappings;
}

GArray *maps_parse(const char *text)
{
    return parse(text, true);
}

static GArray *read_maps(pid_t pid, bool wants_code, GError **error)
{
    g_autoptr(GString) text = procfs_read(pid, "maps", MAPS_LIMIT);

    if (!text) {
        procfs_set_error(error, errno, pid, "memory map");
        return NULL;
    }
    return parse(text->str, wants_code);
}

GArray *maps_read(pid_t pid, GError **error)
{
    return read_maps(pid, true, error);
}

GArray *maps_read_anonymous(pid_t pid, GError **error)
{
    return read_maps(pid, false, error);
}
