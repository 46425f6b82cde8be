#include "fuzz.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...);

static int proc_file = -1;

char *fuzz_text(const uint8_t *data, size_t size)
{
    return memcpy(g_malloc0(size + 1), data, size);
}

int fuzz_set_proc_file(const void *data, size_t size)
{
    if (proc_file < 0)
        proc_file = memfd_create("fuzz", MFD_CLOEXEC);
    if (ftruncate(proc_file, (off_t)size) != 0 || pwrite(proc_file, data, size, 0) != (ssize_t)size)
        g_error("cannot write the input to a file");
    return proc_file;
}

int __wrap_open(const char *path, int flags, ...)
{
    char ours[32];
    va_list arguments;

    va_start(arguments, flags);
    const int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (proc_file < 0 || !g_str_has_prefix(path, "/proc/"))
        return __real_open(path, flags, mode);
    g_snprintf(ours, sizeof(ours), "/proc/self/fd/%d", proc_file);
    return __real_open(ours, flags, mode);
}
