#include "cli/session/child.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/session/caller.h"
#include "cli/session/signals.h"

#define SIGNAL_STATUS_BASE 128

struct child {
    const char *program;
    pid_t pid;
    // While it is held: a byte releases it, and it answers with a `struct failure`, or with the
    // end of the stream once the command runs. Afterwards -1.
    int channel;
    bool has_exited;
    int wait_status;
};

struct failure {
    enum {
        STEP_BECOME_CALLER,
        STEP_EXEC,
    } step;
    int cause;
};

G_GNUC_NORETURN static void run_when_released(char **command, int channel)
{
    struct failure failure = {.step = STEP_BECOME_CALLER};
    struct caller caller;
    char release;

    signals_restore();
    if (TEMP_FAILURE_RETRY(read(channel, &release, 1)) != 1)
        _exit(EXIT_FAILURE);
    if (!caller_find(&caller) || caller_become(&caller)) {
        failure.step = STEP_EXEC;
        execvp(command[0], command);
    }
    failure.cause = errno;
    send(channel, &failure, sizeof(failure), MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
}

static void set_launch_error(const char *program, int cause, GError **error)
{
    g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot run '%s': %s", program,
                g_strerror(cause));
}

struct child *child_fork(char **command, GError **error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        set_launch_error(command[0], errno, error);
        return NULL;
    }

    const pid_t pid = fork();
    if (pid < 0) {
        set_launch_error(command[0], errno, error);
        close(ends[0]);
        close(ends[1]);
        return NULL;
    }
    if (pid == 0) {
        close(ends[0]);
        run_when_released(command, ends[1]);
    }
    close(ends[1]);

    struct child *child = g_new(struct child, 1);
    *child = (struct child){.program = command[0], .pid = pid, .channel = ends[0]};
    return child;
}

static void reap(struct child *child, int flags)
{
    if (!child->has_exited)
        child->has_exited =
            TEMP_FAILURE_RETRY(waitpid(child->pid, &child->wait_status, flags)) == child->pid;
}

static void explain_failure(const char *program, const struct failure *failure, GError **error)
{
    if (failure->step == STEP_BECOME_CALLER)
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "cannot run '%s' as the user who called sudo: %s", program,
                    g_strerror(failure->cause));
    else if (failure->cause == ENOENT && !strchr(program, '/'))
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot run '%s': not found in PATH%s; give its full path", program,
                    g_getenv("SUDO_UID") ? ", which sudo resets" : "");
    else
        set_launch_error(program, failure->cause, error);
}

bool child_release(struct child *child, GError **error)
{
    struct failure failure;

    // If it was killed while held, both calls fail, and its exit status tells the rest.
    send(child->channel, "", 1, MSG_NOSIGNAL);
    const ssize_t size =
        TEMP_FAILURE_RETRY(recv(child->channel, &failure, sizeof(failure), MSG_WAITALL));
    close(child->channel);
    child->channel = -1;
    if (size != sizeof(failure))
        return true;

    reap(child, 0);
    explain_failure(child->program, &failure, error);
    return false;
}

void child_free(struct child *child)
{
    if (!child)
        return;
    if (child->channel >= 0) {
        close(child->channel);
        reap(child, 0);
    }
    g_free(child);
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

void child_signal(const struct child *child, int number)
{
    if (!child->has_exited) // by then its pid may be another's
        kill(child->pid, number);
}

bool child_has_exited(struct child *child)
{
    reap(child, WNOHANG);
    return child->has_exited;
}

int child_exit_status(const struct child *child)
{
    return WIFSIGNALED(child->wait_status) ? SIGNAL_STATUS_BASE + WTERMSIG(child->wait_status)
                                           : WEXITSTATUS(child->wait_status);
}
