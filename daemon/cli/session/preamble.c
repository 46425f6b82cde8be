// The command's user can only read the directory, so all signs go one way. We hold a lock on the
// file while we listen, which ends with us even after `kill -9`. A marker named after a pid says
// that it is probed. An exec keeps the pid but needs new probes, so the marker holds a checksum of
// the auxiliary vector, whose addresses each exec draws afresh. Methods are named from a live
// process, so at its exit it makes one last call, and waits for the marker to say that we saw it.
#include "cli/session/preamble.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "process/procfs.h"

#define FILE_NAME       "preamble.rb"
#define GEMS_START      "<internal:gem_prelude>" // runs first, so only a part of it would be seen
#define FILE_MODE       0644
#define DIRECTORY_MODE  0755
#define MAX_VECTOR_SIZE 4096
// The Ruby file has these three too.
#define IMAGE_MODULUS 65521
#define LAST_CALL     "Process.ppid"
#define ALL_NAMED     "named"

__asm__(".pushsection .rodata\n"
        "preamble_source:\n"
        ".incbin \"daemon/cli/session/" FILE_NAME "\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char preamble_source[] __attribute__((visibility("hidden")));

struct preamble {
    char *directory;
    char *path;
    int directory_fd;
    int locked_fd;
    GHashTable *markers; // a set of names; the sampler's thread owns it while it runs
};

// Returns it open, or -1.
static int write_file(const struct preamble *preamble, const char *name, const char *text)
{
    const int fd = openat(preamble->directory_fd, name,
                          O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);
    const size_t size = strlen(text);

    if (fd < 0 || (fchmod(fd, FILE_MODE) == 0 && write(fd, text, size) == (ssize_t)size))
        return fd;

    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

// RUBYOPT has no quoting, and the command may be another user's and change its directory.
static const char *temporary_directory(void)
{
    const char *directory = g_get_tmp_dir();
    struct stat status;

    return g_path_is_absolute(directory) && !strpbrk(directory, " \t\n\v\f\r") &&
                   stat(directory, &status) == 0 && (status.st_mode & S_IXOTH)
               ? directory
               : "/tmp";
}

static bool create(struct preamble *preamble)
{
    if (!g_mkdtemp(preamble->directory))
        return false;
    preamble->path = g_build_filename(preamble->directory, FILE_NAME, NULL);
    preamble->directory_fd = open(preamble->directory, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (preamble->directory_fd < 0)
        return false;
    preamble->locked_fd = write_file(preamble, FILE_NAME, preamble_source);
    return preamble->locked_fd >= 0 && flock(preamble->locked_fd, LOCK_EX) == 0 &&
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
    // Ruby names a required file by its real path.
    g_autofree char *parent = realpath(temporary_directory(), NULL);
    struct preamble *preamble = g_new(struct preamble, 1);

    *preamble = (struct preamble){
        .directory = g_build_filename(parent ? parent : "/tmp", "rbloupe-XXXXXX", NULL),
        .directory_fd = -1,
        .locked_fd = -1,
        .markers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    if (!create(preamble)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot write the Ruby file that turns on call probes in %s: %s; set TMPDIR",
                    temporary_directory(), g_strerror(errno));
        preamble_free(preamble, false);
        return NULL;
    }
    add_to_rubyopt(preamble);
    return preamble;
}

// A new string, or NULL if the process is gone.
static char *image_checksum(pid_t pid)
{
    g_autoptr(GString) vector = procfs_read(pid, "auxv", MAX_VECTOR_SIZE);
    uint64_t sum = 0;

    if (!vector)
        return NULL;
    for (size_t i = 0; i < vector->len / sizeof(uint64_t); i++)
        sum += ((const uint64_t *)vector->str)[i] % IMAGE_MODULUS;
    return g_strdup_printf("%u", (unsigned)(sum % IMAGE_MODULUS));
}

// If it fails, the process goes on at its deadline.
static void mark(const struct preamble *preamble, pid_t pid, const char *sign)
{
    char *name = g_strdup_printf("%d", pid);
    const int fd = write_file(preamble, name, sign);

    if (fd >= 0)
        close(fd);
    g_hash_table_add(preamble->markers, name);
}

void preamble_admit(pid_t pid, void *preamble)
{
    g_autofree char *checksum = image_checksum(pid);

    if (checksum)
        mark(preamble, pid, checksum);
}

bool preamble_claims(const struct sample *sample, void *preamble)
{
    const struct preamble *self = preamble;

    if (g_str_equal(sample->frames[sample->depth - 1]->function->name, GEMS_START))
        return true;
    for (uint32_t i = 0; i < sample->depth; i++) {
        if (!g_str_has_prefix(sample->frames[i]->function->file, self->directory))
            continue;
        if (g_str_equal(sample->frames[0]->function->name, LAST_CALL))
            mark(self, (pid_t)sample->pid, ALL_NAMED);
        return true;
    }
    return false;
}

void preamble_retire(struct preamble *preamble)
{
    if (preamble->locked_fd >= 0)
        close(preamble->locked_fd);
    preamble->locked_fd = -1;
}

void preamble_free(struct preamble *preamble, bool is_in_use)
{
    GHashTableIter markers;

    if (!preamble)
        return;
    preamble_retire(preamble);
    g_hash_table_iter_init(&markers, preamble->markers);
    for (void *name; g_hash_table_iter_next(&markers, &name, NULL);)
        unlinkat(preamble->directory_fd, name, 0);
    if (preamble->path && !is_in_use) {
        unlinkat(preamble->directory_fd, FILE_NAME, 0);
        rmdir(preamble->directory);
    }
    if (preamble->directory_fd >= 0)
        close(preamble->directory_fd);
    g_hash_table_unref(preamble->markers);
    g_free(preamble->path);
    g_free(preamble->directory);
    g_free(preamble);
}
