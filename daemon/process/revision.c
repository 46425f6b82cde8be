#include "process/revision.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "process/procfs.h"
#include "process/shortage.h"
#include "process/stalls.h"
#include "process/workers.h"

#define FILE_NAME        "REVISION"
#define MAX_VERSION_SIZE 200
#define MAX_FILE_SIZE    1024 // of what is read
#define MAX_PATH_SIZE    2048
#define MAX_ROOTS        2
#define LIMIT_NS         (5 * NS_PER_SECOND)

struct question {
    pid_t pid;
    char directory[MAX_PATH_SIZE];
    char roots[MAX_ROOTS][MAX_PATH_SIZE]; // of its app; "" where there is none
};

struct answer {
    bool is_in_doubt;
    char version[MAX_VERSION_SIZE + 1];
};

char *revision_clean(const char *text)
{
    text += g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");

    g_autofree char *line = g_strchomp(g_strndup(text, strcspn(text, "\r\n")));
    const size_t size = strlen(line);
    if (size >= 2 && strchr("\"'", *line) && line[size - 1] == *line) {
        line[0] = line[size - 1] = ' ';
        g_strstrip(line);
    }
    return *line && size <= MAX_VERSION_SIZE && g_utf8_validate(line, -1, NULL)
               ? g_steal_pointer(&line)
               : NULL;
}

char *revision_parse(const char *text, GError **error)
{
    char *version = revision_clean(text);

    if (!version)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "a version is text of 1 to %d bytes",
                    MAX_VERSION_SIZE);
    return version;
}

char *revision_directory(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/cwd", procfs_live_thread(pid));

    return g_file_read_link(link, NULL);
}

// Windows PowerShell saves text as UTF-16, with a byte order mark.
static char *version_in(const GString *content)
{
    g_autofree char *converted = NULL;

    if (g_str_has_prefix(content->str, "\xff\xfe"))
        converted = g_utf16_to_utf8((const gunichar2 *)(const void *)content->str,
                                    (glong)(content->len / 2), NULL, NULL, NULL);
    return revision_clean(converted ? converted : content->str);
}

// No link is followed. One could lead to a file that only the daemon may read, and `current` may
// by now lead to another release than the process runs.
static GString *read_below(const char *start, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    const int directory = open(start, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const int handle =
        directory < 0 ? -1 : (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
    g_autofree char *found = g_strdup_printf("/proc/self/fd/%d", handle);
    const int fd = handle < 0 ? -1 : file_open_regular(found);
    const int opened[] = {directory, handle, fd};
    struct stat info;
    GString *content = NULL;

    if (fd < 0)
        shortage_note(errno);
    // No more than its stated size: a file of /proc that is mounted there may lose what is read.
    else if (fstat(fd, &info) == 0)
        content = file_read_start(fd, (size_t)MIN(info.st_size, MAX_FILE_SIZE));
    for (size_t i = 0; i < G_N_ELEMENTS(opened); i++) {
        if (opened[i] >= 0)
            close(opened[i]);
    }
    return content;
}

// The subject is the directory, so that one that hangs does not keep the process from being read.
static void look_in(pid_t pid, const char *link, const char *below, const char *directory,
                    struct answer *answer)
{
    g_autofree char *start = g_strdup_printf("/proc/%d/%s", procfs_live_thread(pid), link);
    g_autofree char *path = g_build_filename(below, FILE_NAME, NULL);

    if (*answer->version || answer->is_in_doubt)
        return;
    answer->is_in_doubt = !stall_enter(stall_subject_of_path(directory));
    if (answer->is_in_doubt)
        return;

    g_autoptr(GString) content = read_below(start, path);
    stall_leave();

    g_autofree char *version = content ? version_in(content) : NULL;
    if (version)
        g_strlcpy(answer->version, version, sizeof(answer->version));
}

static void look_in_worker(const void *request, void *reply,
                           int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    const struct question *question = request;
    struct answer *answer = reply;
    const unsigned mark = shortage_mark();

    look_in(question->pid, "cwd", "", question->directory, answer);
    for (size_t i = 0; i < MAX_ROOTS; i++) {
        if (*question->roots[i])
            look_in(question->pid, "root", question->roots[i], question->roots[i], answer);
    }
    answer->is_in_doubt |= shortage_since(mark) != 0;
}

// A program in bin/ belongs to the directory above.
static void set_root(char *root, const char *file)
{
    if (!file || *file != '/')
        return;

    g_autofree char *directory = g_path_get_dirname(file);
    if (g_str_has_suffix(directory, "/bin"))
        directory[strlen(directory) - strlen("bin")] = '\0';
    if (strlen(directory) < MAX_PATH_SIZE)
        g_strlcpy(root, directory, MAX_PATH_SIZE);
}

bool revision_read(pid_t pid, const struct revision_places *places, char **version)
{
    static const struct worker_job job = {look_in_worker, sizeof(struct question),
                                          sizeof(struct answer), .limit_ns = LIMIT_NS};
    struct question question = {.pid = pid};
    struct answer answer;

    *version = NULL;
    g_strlcpy(question.directory, places->directory ? places->directory : "", MAX_PATH_SIZE);
    set_root(question.roots[0], places->gemfile);
    set_root(question.roots[1], places->script);
    if (!workers_call(&job, pid, &question, &answer, NULL) || answer.is_in_doubt)
        return false;
    *version = *answer.version ? g_strndup(answer.version, MAX_VERSION_SIZE) : NULL;
    return true;
}
