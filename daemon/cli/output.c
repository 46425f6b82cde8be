#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "cli/session/caller.h"

#define NEW_FILE_MODE 0666 // less the umask

// Of a terminal that does not know its size.
#define USUAL_COLUMNS 80
#define USUAL_ROWS    24

struct output {
    char *name;
    char *file; // the file to replace; NULL for a stream
    int stream; // standard output, a device or a fifo; else -1
    bool was_abandoned;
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

// -1 unless the path is a name for a descriptor.
static int descriptor_named(const char *path)
{
    static const char *const directories[] = {"/dev/fd/", "/proc/self/fd/"};
    guint64 number = 0;

    if (g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout"))
        return STDOUT_FILENO;
    if (g_str_equal(path, "/dev/stderr"))
        return STDERR_FILENO;
    for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
        if (g_str_has_prefix(path, directories[i]) &&
            g_ascii_string_to_unsigned(path + strlen(directories[i]), 10, 0, G_MAXINT, &number,
                                       NULL))
            return (int)number;
    }
    return -1;
}

// The caller handed it to us, but may have no right to open it anew: sudo's terminal is root's.
// Those that we opened ourselves close on exec, and are not the caller's to name.
static bool take_inherited(struct output *output, int fd)
{
    if (fcntl(fd, F_GETFD) != 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return false;
    }
    output->stream = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return output->stream >= 0 && (fd != STDOUT_FILENO || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
}

static bool open_path(void *data)
{
    struct output *output = data;
    const char *path = output->name;
    struct stat status;
    const bool exists = stat(path, &status) == 0;

    if (!exists && errno != ENOENT)
        return false;
    if (exists && !S_ISREG(status.st_mode)) {
        output->stream = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->stream >= 0;
    }
    // What a link points at is replaced, not the link.
    output->file =
        exists && g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? realpath(path, NULL) : g_strdup(path);
    return output->file && can_replace(output->file);
}

struct output *output_open(const char *path, bool is_binary, GError **error)
{
    const int inherited = descriptor_named(path);
    g_autoptr(output_t) output = g_new(struct output, 1);

    *output = (struct output){
        .name = g_strdup(inherited == STDOUT_FILENO ? "standard output" : path),
        .stream = -1,
    };
    if (inherited >= 0 ? !take_inherited(output, inherited) : !caller_run(open_path, output)) {
        g_autofree char *cause = caller_explain(errno);

        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot write to %s: %s; choose another place with --file", output->name,
                    cause);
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

struct writing {
    const struct output *output;
    void (*write)(const void *content, struct sink *sink);
    const void *content;
    int fd;
    int cause;       // of a failure to write
    GError *refusal; // the format's
};

static bool write_chunk(GBytes *chunk, void *data, GError **error)
{
    struct writing *writing = data;

    if (file_write_all(writing->fd, chunk))
        return true;
    writing->cause = errno;
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(writing->cause));
    return false;
}

static bool encode_to(int fd, struct writing *writing)
{
    struct sink sink = sink_to(write_chunk, writing);

    writing->fd = fd;
    writing->write(writing->content, &sink);

    const bool is_written = sink_flush(&sink);
    if (!writing->cause)
        writing->refusal = g_steal_pointer(&sink.error);
    sink_clear(&sink);
    errno = writing->cause;
    return is_written;
}

static bool replace_file(const char *file, struct writing *writing)
{
    g_autofree char *temporary = NULL;
    const int fd = create_temporary(file, &temporary);
    struct stat replaced;

    if (fd < 0)
        return false;
    // Some file systems have no modes, which is no reason to lose the profile.
    if (stat(file, &replaced) == 0)
        fchmod(fd, replaced.st_mode & ACCESSPERMS);

    const bool is_done = encode_to(fd, writing) && fsync(fd) == 0 && rename(temporary, file) == 0;
    const int cause = errno;
    close(fd);
    if (!is_done)
        unlink(temporary);
    errno = cause;
    return is_done;
}

static bool write_content(void *data)
{
    struct writing *writing = data;
    const struct output *output = writing->output;

    return output->file ? replace_file(output->file, writing) : encode_to(output->stream, writing);
}

static void write_profile(const void *data, struct sink *sink)
{
    const struct output_content *content = data;

    format_write(content->format, content->profile, content->by_count, &content->options, sink);
}

bool output_write(struct output *output, const struct output_content *content, GError **error)
{
    struct output_content fitted = *content;
    struct winsize size;

    if (output->stream >= 0 && ioctl(output->stream, TIOCGWINSZ, &size) == 0) {
        fitted.options.columns = size.ws_col ? size.ws_col : USUAL_COLUMNS;
        fitted.options.rows = size.ws_row ? size.ws_row : USUAL_ROWS;
    }
    return output_write_with(output, write_profile, &fitted, error);
}

bool output_write_with(struct output *output, void (*write)(const void *content, struct sink *sink),
                       const void *content, GError **error)
{
    struct writing writing = {.output = output, .write = write, .content = content};
    const bool is_written = caller_run(write_content, &writing);
    const int cause = errno;

    if (writing.refusal) {
        g_propagate_error(error, writing.refusal);
    } else if (!is_written) {
        g_autofree char *explained = caller_explain(cause);

        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot write to %s: %s", output->name,
                    explained);
    }
    // The reader should see the end now, though we may go on waiting for a command.
    if (output->stream >= 0)
        close(output->stream);
    output->stream = -1;
    output->was_abandoned = !is_written && cause == EPIPE;
    errno = cause;
    return is_written;
}

bool output_was_abandoned(const struct output *output)
{
    return output->was_abandoned;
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
