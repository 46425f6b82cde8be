#include "cli/session/notifier.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

// So that one late ping does not cost us our life.
#define PINGS_PER_TIMEOUT 3
// Signals wait meanwhile.
#define TURN_LIMIT_NS (500 * NS_PER_MS)
#define RETRY_MS      100

struct notifier {
    char *socket_name;    // a path, or `@` and an abstract name; NULL without systemd
    int ping_interval_ms; // 0 without a watchdog
    int64_t next_ping_ns;
    bool has_warned;
};

static char *take_variable(const char *name)
{
    const char *value = g_getenv(name);
    char *copy = value && *value ? g_strdup(value) : NULL;

    g_unsetenv(name);
    return copy;
}

static int take_ping_interval_ms(void)
{
    g_autofree char *timeout = take_variable("WATCHDOG_USEC");
    g_autofree char *watched_pid = take_variable("WATCHDOG_PID");
    g_autofree char *own_pid = g_strdup_printf("%d", getpid());
    guint64 timeout_us = 0;

    if (!timeout || (watched_pid && !g_str_equal(watched_pid, own_pid)) ||
        !g_ascii_string_to_unsigned(timeout, 10, 1, G_MAXUINT64, &timeout_us, NULL))
        return 0;
    return (int)CLAMP(timeout_us / G_TIME_SPAN_MILLISECOND / PINGS_PER_TIMEOUT, 1, G_MAXINT);
}

struct notifier *notifier_new(void)
{
    struct notifier *notifier = g_new0(struct notifier, 1);

    notifier->socket_name = take_variable("NOTIFY_SOCKET");
    notifier->ping_interval_ms = take_ping_interval_ms();
    return notifier;
}

void notifier_free(struct notifier *notifier)
{
    if (!notifier)
        return;
    g_free(notifier->socket_name);
    g_free(notifier);
}

// 0, or an errno.
static int send_datagram(const char *socket_name, const char *text)
{
    // A manager that has stopped reading must not hold up a stop.
    const struct timeval patience = {.tv_sec = 5};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = g_strlcpy(address.sun_path, socket_name, sizeof(address.sun_path));

    if (length >= sizeof(address.sun_path))
        return ENAMETOOLONG;
    if (socket_name[0] == '@')
        address.sun_path[0] = '\0';

    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));

    const ssize_t sent =
        TEMP_FAILURE_RETRY(sendto(fd, text, strlen(text), MSG_NOSIGNAL, (struct sockaddr *)&address,
                                  offsetof(struct sockaddr_un, sun_path) + length));
    const int cause = sent < 0 ? errno : 0;
    close(fd);
    return cause;
}

void notifier_send(struct notifier *notifier, const char *state)
{
    const int cause = notifier->socket_name ? send_datagram(notifier->socket_name, state) : 0;

    if (cause == 0 || notifier->has_warned)
        return;
    notifier->has_warned = true;
    log_line("warning: cannot send %s to NOTIFY_SOCKET '%s': %s", state, notifier->socket_name,
             g_strerror(cause));
}

int notifier_feed_watchdog(struct notifier *notifier, struct sampler *sampler)
{
    const int64_t remaining_ms = (notifier->next_ping_ns - clock_now_ns()) / NS_PER_MS;

    if (!notifier->socket_name || notifier->ping_interval_ms == 0)
        return -1;
    if (remaining_ms > 0)
        return (int)remaining_ms;

    if (!sampler_is_turning(sampler, TURN_LIMIT_NS))
        return RETRY_MS;
    notifier_send(notifier, "WATCHDOG=1");
    notifier->next_ping_ns = clock_now_ns() + notifier->ping_interval_ms * NS_PER_MS;
    return notifier->ping_interval_ms;
}
