#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

#define CHUNK_SIZE 16384

GString *file_read_start(int fd, size_t limit)
{
    // Most files are a line or two in /proc, so the string grows only by what has been read.
    char chunk[CHUNK_SIZE];
    GString *content = g_string_new(NULL);

    while (content->len < limit) {
        const ssize_t got = read(fd, chunk, MIN(sizeof(chunk), limit - content->len));

        if (got == 0)
            break;
        if (got > 0) {
            g_string_append_len(content, chunk, got);
        } else if (errno != EINTR) {
            const int cause = errno;
            g_string_free(content, TRUE);
            errno = cause;
            return NULL;
        }
    }
    return content;
}

GBytes *file_read_fd(int fd, size_t limit, GError **error)
{
    g_autoptr(GString) content = file_read_start(fd, limit + 1);

    if (!content) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(errno));
        return NULL;
    }
    if (content->len > limit) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is too large: the limit is %zu MiB",
                    limit >> 20);
        return NULL;
    }
    return g_string_free_to_bytes(g_steal_pointer(&content));
}

GBytes *file_read(const char *path, size_t limit, GError **error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(errno));
        return NULL;
    }
    GBytes *content = file_read_fd(fd, limit, error);
    close(fd);
    return content;
}

bool file_write_all(int fd, GBytes *content)
{
    gsize size = 0;
    const char *data = g_bytes_get_data(content, &size);

    for (gsize done = 0; done < size;) {
        const ssize_t written = write(fd, data + done, size - done);
        if (written >= 0)
            done += (gsize)written;
        else if (errno == EAGAIN) // an inherited pipe may be non-blocking
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

// Takes the handle, which is an O_PATH descriptor or -1.
static int reopen_regular(int handle)
{
    struct stat info;
    char reopen[32];

    if (handle < 0)
        return -1;
    int fd = -1;
    int cause = ENOENT;
    if (fstat(handle, &info) == 0 && S_ISREG(info.st_mode)) {
        g_snprintf(reopen, sizeof(reopen), "/proc/self/fd/%d", handle);
        fd = open(reopen, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        cause = errno;
    }
    close(handle);
    errno = cause;
    return fd;
}

int file_write_new(int directory, const char *name, GBytes *content)
{
    const int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno;

    const int cause = file_write_all(fd, content) ? 0 : errno;
    return close(fd) != 0 && !cause ? errno : cause;
}

int file_open_regular(const char *path)
{
    return reopen_regular(open(path, O_PATH | O_CLOEXEC));
}
