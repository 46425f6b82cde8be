#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/caller.h"
#include "error.h"
#include "file.h"
#include "log.h"

#define NEW_FILE_MODE 0666 // less the umask

struct output {
    char *name;
    char *file; // the file to replace; NULL for a stream
    int stream; // standard output, a device or a fifo; else -1
};

// Like the helpers below, it leaves the cause of a failure in errno.
static int create_temporary(const char *file, char **temporary)
{
    g_autofree char *directory = g_path_get_dirname(file);

    *temporary = g_build_filename(directory, ".rbloupe-XXXXXX", NULL);
    return g_mkstemp_full(*temporary, O_WRONLY | O_CLOEXEC, NEW_FILE_MODE);
}

// The trial file goes at once, so that nothing is left behind if we are killed while recording.
static bool can_replace(const char *file)
{
    g_autofree char *temporary = NULL;
    const int fd = create_temporary(file, &temporary);

    return fd >= 0 && close(fd) == 0 && unlink(temporary) == 0;
}

static bool take_standard_output(struct output *output)
{
    if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return false;
    }
    output->stream = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return output->stream >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

static bool open_path(struct output *output, const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0) {
        if (errno != ENOENT)
            return false;
        output->file = g_strdup(path);
    } else if (S_ISREG(status.st_mode)) {
        output->file = realpath(path, NULL); // replace what a link points at, not the link
    } else {
        output->stream = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->stream >= 0;
    }
    return output->file && can_replace(output->file);
}

struct output *output_open(const char *path, bool is_binary, GError **error)
{
    const bool is_standard = g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
    g_autoptr(output_t) output = g_new(struct output, 1);

    *output = (struct output){
        .name = g_strdup(is_standard ? "standard output" : path),
        .stream = -1,
    };
    if (is_standard ? !take_standard_output(output) : !open_path(output, path)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot write to %s: %s; choose another place with --file", output->name,
                    g_strerror(errno));
        return NULL;
    }
    if (is_binary && output->stream >= 0 && isatty(output->stream)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "%s is a terminal and the format is binary; redirect it, or use "
                    "--format summary",
                    output->name);
        return NULL;
    }
    return g_steal_pointer(&output);
}

// Some file systems have neither modes nor owners, which is no reason to lose the profile.
static void set_mode_and_owner(int fd, const char *file)
{
    struct stat replaced;
    struct caller caller;

    if (stat(file, &replaced) == 0)
        fchmod(fd, replaced.st_mode & ACCESSPERMS);
    if (caller_find(&caller) && fchown(fd, caller.uid, caller.gid) != 0)
        log_line("cannot give %s to the user who called sudo: %s", file, g_strerror(errno));
}

static bool replace_file(const char *file, GBytes *content)
{
    g_autofree char *temporary = NULL;
    const int fd = create_temporary(file, &temporary);

    if (fd < 0)
        return false;
    set_mode_and_owner(fd, file);

    const bool is_done =
        file_write_all(fd, content) && fsync(fd) == 0 && rename(temporary, file) == 0;
    const int cause = errno;
    close(fd);
    if (!is_done)
        unlink(temporary);
    errno = cause;
    return is_done;
}

bool output_write(struct output *output, GBytes *content, GError **error)
{
    const bool is_written = output->file ? replace_file(output->file, content)
                                         : file_write_all(output->stream, content);

    const int cause = errno;
    if (!is_written)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot write to %s: %s", output->name,
                    g_strerror(cause));
    // The reader should see the end now, though we may go on waiting for a command.
    if (output->stream >= 0)
        close(output->stream);
    output->stream = -1;
    errno = cause;
    return is_written;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream >= 0)
        close(output->stream);
    g_free(output->name);
    g_free(output->file);
    g_free(output);
}

const char *output_name(const struct output *output)
{
    return output->name;
}
