#include "cli/session/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"

static sigset_t inherited_mask;

static struct disposition {
    const int number;
    const sighandler_t ours;
    sighandler_t inherited;
} dispositions[] = {
    {.number = SIGPIPE, .ours = SIG_IGN},
    {.number = SIGXFSZ, .ours = SIG_IGN},
    {.number = SIGCHLD, .ours = SIG_DFL}, // ignoring it would discard a child's exit status
};

void signals_init(void)
{
    pthread_sigmask(SIG_SETMASK, NULL, &inherited_mask);
    for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++)
        dispositions[i].inherited = signal(dispositions[i].number, dispositions[i].ours);
}

void signals_restore(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++)
        signal(dispositions[i].number, dispositions[i].inherited);
    pthread_sigmask(SIG_SETMASK, &inherited_mask, NULL);
}

static bool is_ignored(int number)
{
    struct sigaction action;

    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int signals_watch(bool with_child, GError **error)
{
    sigset_t watched;

    sigemptyset(&watched);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    if (!is_ignored(SIGHUP)) // as it is under nohup
        sigaddset(&watched, SIGHUP);
    if (with_child) {
        sigaddset(&watched, SIGCHLD);
        sigaddset(&watched, SIGQUIT);
        sigaddset(&watched, SIGUSR1);
        sigaddset(&watched, SIGUSR2);
    }

    const int fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot watch for signals: %s",
                    g_strerror(errno));
        return -1;
    }
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    return fd;
}

bool signals_read(int fd, struct received_signal *received)
{
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof(info)) != sizeof(info))
        return false;
    received->number = (int)info.ssi_signo;
    received->is_from_process = info.ssi_code <= SI_USER;
    return true;
}

bool signal_asks_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP;
}
