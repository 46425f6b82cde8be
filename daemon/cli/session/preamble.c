// The command may be another user's, so everyone can read the files and write to the socket. The
// sampler heeds only the command and its descendants.
#include "cli/session/preamble.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "extension/protocol.h"

#define DIRECTORY_NAME "rbloupe-XXXXXX"
#define FILE_NAME      "preamble.rb"
// The Ruby file has these two too.
#define EXTENSION_NAME "rbloupe_calls.so"
#define SOCKET_NAME    "socket"

#define FILE_MODE      0644
#define SOCKET_MODE    0666
#define DIRECTORY_MODE 0755

__asm__(".pushsection .rodata\n"
        "preamble_source:\n"
        ".incbin \"daemon/cli/session/" FILE_NAME "\"\n"
        ".byte 0\n"
        "extension_start:\n"
        ".incbin \"" RBLOUPE_EXTENSION "\"\n"
        "extension_end:\n"
        ".popsection\n");
extern const char preamble_source[] __attribute__((visibility("hidden")));
extern const char extension_start[] __attribute__((visibility("hidden")));
extern const char extension_end[] __attribute__((visibility("hidden")));

struct preamble {
    char *directory;
    char *path; // NULL until the directory is made
    int directory_fd;
    int socket_fd;
};

static bool write_file(const struct preamble *preamble, const char *name, const char *bytes,
                       size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(bytes, size);
    const int fd =
        openat(preamble->directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);

    if (fd < 0)
        return false;

    const bool is_written = fchmod(fd, FILE_MODE) == 0 && file_write_all(fd, content);
    const int cause = errno;
    close(fd);
    errno = cause;
    return is_written;
}

static bool write_extension(const struct preamble *preamble, const struct sockaddr_un *address)
{
    const size_t size = (uintptr_t)extension_end - (uintptr_t)extension_start;
    g_autofree char *copy = g_memdup2(extension_start, size);
    char *placeholder =
        memmem(copy, size, CALL_SOCKET_PLACEHOLDER, sizeof(CALL_SOCKET_PLACEHOLDER));

    g_assert(placeholder);
    memcpy(placeholder, address->sun_path, CALL_SOCKET_PATH_SIZE);
    return write_file(preamble, EXTENSION_NAME, copy, size);
}

// RUBYOPT has no quoting, the command may be another user's, and a socket's path is short.
static bool is_fit(const char *directory)
{
    struct statvfs system;
    struct stat status;

    return !strpbrk(directory, " \t\n\v\f\r") &&
           strlen(directory) + sizeof("/" DIRECTORY_NAME "/" SOCKET_NAME) <=
               CALL_SOCKET_PATH_SIZE &&
           stat(directory, &status) == 0 && status.st_mode & S_IXOTH &&
           statvfs(directory, &system) == 0 && !(system.f_flag & (ST_NOEXEC | ST_RDONLY));
}

// A new string, or NULL. Ruby names a required file by its real path.
static char *temporary_directory(void)
{
    const char *const choices[] = {g_get_tmp_dir(), "/tmp", "/var/tmp", "/dev/shm"};

    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        g_autofree char *real = realpath(choices[i], NULL);
        if (real && is_fit(real))
            return g_steal_pointer(&real);
    }
    return NULL;
}

static bool listen_at(struct preamble *preamble, const struct sockaddr_un *address)
{
    preamble->socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return preamble->socket_fd >= 0 &&
           setsockopt(preamble->socket_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
           bind(preamble->socket_fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
           fchmodat(preamble->directory_fd, SOCKET_NAME, SOCKET_MODE, 0) == 0;
}

static bool create(struct preamble *preamble)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!g_mkdtemp(preamble->directory))
        return false;
    preamble->path = g_build_filename(preamble->directory, FILE_NAME, NULL);
    preamble->directory_fd = open(preamble->directory, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET_NAME, preamble->directory);
    return preamble->directory_fd >= 0 &&
           write_file(preamble, FILE_NAME, preamble_source, strlen(preamble_source)) &&
           write_extension(preamble, &address) && listen_at(preamble, &address) &&
           fchmod(preamble->directory_fd, DIRECTORY_MODE) == 0;
}

// Ours goes first, so that the user's libraries are seen. Only a first option may lack its hyphen.
static void add_to_rubyopt(const struct preamble *preamble)
{
    const char *inherited = g_getenv("RUBYOPT");
    g_autofree char *theirs = g_strstrip(g_strdup(inherited ? inherited : ""));
    g_autofree char *options = g_strconcat(
        "-r", preamble->path, *theirs ? (*theirs == '-' ? " " : " -") : "", theirs, NULL);

    g_setenv("RUBYOPT", options, TRUE);
}

struct preamble *preamble_install(GError **error)
{
    g_autofree char *parent = temporary_directory();

    if (!parent) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED,
                            "no temporary directory can hold the extension that counts calls; set "
                            "TMPDIR to a short path that is not mounted noexec");
        return NULL;
    }

    struct preamble *preamble = g_new(struct preamble, 1);
    *preamble = (struct preamble){
        .directory = g_build_filename(parent, DIRECTORY_NAME, NULL),
        .directory_fd = -1,
        .socket_fd = -1,
    };
    if (!create(preamble)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot write the extension that counts calls in %s: %s; set TMPDIR", parent,
                    g_strerror(errno));
        preamble_free(preamble, false);
        return NULL;
    }
    add_to_rubyopt(preamble);
    return preamble;
}

int preamble_socket(const struct preamble *preamble)
{
    return preamble->socket_fd;
}

void preamble_retire(struct preamble *preamble)
{
    unlinkat(preamble->directory_fd, SOCKET_NAME, 0);
    unlinkat(preamble->directory_fd, EXTENSION_NAME, 0);
}

void preamble_free(struct preamble *preamble, bool is_in_use)
{
    if (!preamble)
        return;
    preamble_retire(preamble);
    if (preamble->path && !is_in_use) {
        unlinkat(preamble->directory_fd, FILE_NAME, 0);
        rmdir(preamble->directory);
    }
    if (preamble->socket_fd >= 0)
        close(preamble->socket_fd);
    if (preamble->directory_fd >= 0)
        close(preamble->directory_fd);
    g_free(preamble->path);
    g_free(preamble->directory);
    g_free(preamble);
}
