#include "process/maps.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "process/procfs.h"
#include "process/shortage.h"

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
static bool parse_line(const char *line, struct mapping *mapping)
{
    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    if (strnlen(line, 5) < 5 || line[2] != 'x' || mapping->end <= mapping->start)
        return false;
    line += 5;
    mapping->offset = take_number(&line, 16);
    const unsigned int major_number = (unsigned int)take_number(&line, 16);
    mapping->device = makedev(major_number, (unsigned int)take_number(&line, 16));
    mapping->inode = take_number(&line, 10);
    line += strspn(line, " ");
    if (!mapping->inode && strcmp(line, "[vdso]") != 0)
        return false;
    mapping->path = g_strdup(line);
    return true;
}

GArray *maps_parse(const char *text)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_autoptr(GString) line = g_string_new(NULL);

    g_array_set_clear_func(mappings, mapping_clear);
    while (*text) {
        const char *end = strchrnul(text, '\n');
        struct mapping mapping;

        g_string_append_len(g_string_truncate(line, 0), text, end - text);
        if (parse_line(line->str, &mapping))
            g_array_append_val(mappings, mapping);
        text = *end ? end + 1 : end;
    }
    return mappings;
}

GArray *maps_read(pid_t pid, GError **error)
{
    g_autoptr(GString) text = procfs_read(pid, "maps", MAPS_LIMIT);

    if (!text) {
        procfs_set_error(error, errno, pid, "memory map");
        return NULL;
    }
    return maps_parse(text->str);
}

static int open_file(const char *path)
{
    const int fd = file_open_regular(path);

    if (fd < 0)
        shortage_note(errno);
    return fd;
}

// Devices cannot be compared: on Btrfs and overlays, a memory map and stat() name different ones.
static bool has_inode_of(int fd, const struct mapping *mapping)
{
    struct stat info;

    return fstat(fd, &info) == 0 && info.st_ino == mapping->inode;
}

static bool is_still_mapped(pid_t pid, const struct mapping *mapping)
{
    g_autoptr(GArray) mappings = maps_read(pid, NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *now = &g_array_index(mappings, struct mapping, i);
        if (now->start == mapping->start)
            return now->device == mapping->device && now->inode == mapping->inode;
    }
    return false;
}

// The link leads to whatever is at those addresses now. On an overlay even the right file may show
// another inode, and then the memory map decides.
static int open_by_address(pid_t thread, const struct mapping *mapping)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
                                            mapping->start, mapping->end);
    const int fd = open_file(path);

    if (fd < 0 || has_inode_of(fd, mapping) || is_still_mapped(thread, mapping))
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}

static int open_by_name(const char *path, const struct mapping *mapping)
{
    const int fd = open_file(path);

    if (fd < 0 || has_inode_of(fd, mapping))
        return fd;
    close(fd);
    return -1;
}

int mapping_open(pid_t pid, const struct mapping *mapping)
{
    const unsigned mark = shortage_mark();
    const pid_t thread = procfs_live_thread(pid);
    int fd = thread > 0 ? open_by_address(thread, mapping) : -1;

    if (fd >= 0)
        return fd;

    // map_files takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE; these do not.
    const int cause = errno;
    g_autofree char *by_name = g_strdup_printf("/proc/%d/root%s", thread, mapping->path);
    g_autofree char *executable = g_strdup_printf("/proc/%d/exe", thread);
    const char *const others[] = {by_name, executable, mapping->path};
    for (size_t i = 0; i < G_N_ELEMENTS(others) && fd < 0; i++)
        fd = open_by_name(others[i], mapping);
    errno = shortage_since(mark) ? shortage_since(mark) : cause;
    return fd;
}
