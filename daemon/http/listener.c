#include "http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

#define MAX_UNSENT_BYTES (128 << 10)

static bool parse_host(const char *text, size_t length, struct listen_address *address)
{
    const bool has_brackets = length > 2 && text[0] == '[' && text[length - 1] == ']';
    g_autofree char *host =
        has_brackets ? g_strndup(text + 1, length - 2) : g_strndup(text, length);

    return !strpbrk(host, has_brackets ? "[]/ " : "[]/ :") &&
           g_strlcpy(address->host, host, sizeof(address->host)) < sizeof(address->host);
}

bool listen_address_parse(const char *text, struct listen_address *address, GError **error)
{
    const char *colon = strrchr(text, ':');
    guint64 port = 0;

    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &port, NULL) ||
        !parse_host(text, (size_t)(colon - text), address)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not an address and a port up to 65535; write it like 127.0.0.1:9090, "
                    "[::1]:9090, or :9090 for every address",
                    text);
        return false;
    }
    address->port = (uint16_t)port;
    return true;
}

// The socket, or a negative errno.
static int listen_on(const struct addrinfo *address)
{
    const int on = 1;
    const int off = 0;
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    // A restart must not wait for the last run's connections to time out.
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    // Connections inherit this. The kernel would else hold megabytes for each client that is slow.
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        const int cause = errno;
        close(fd);
        return -cause;
    }
    return fd;
}

// Tries the addresses of the `preferred` family first. It moves on only from an address that this
// host lacks: a port that is taken must not be hidden by binding half of what was asked for.
static int listen_on_first(const struct addrinfo *addresses, int preferred)
{
    int result = -EADDRNOTAVAIL;

    for (int pass = 0; pass < 2; pass++) {
        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
            if ((address->ai_family == preferred) != (pass == 0))
                continue;
            result = listen_on(address);
            if (result != -EAFNOSUPPORT && result != -EADDRNOTAVAIL)
                return result;
        }
    }
    return result;
}

static char *join_host_port(const char *host, const char *port)
{
    return strchr(host, ':') ? g_strdup_printf("[%s]:%s", host, port)
                             : g_strdup_printf("%s:%s", host, port);
}

static const char *describe_failure(int cause)
{
    switch (cause) {
    case EADDRINUSE:
        return "the port is already in use; stop the program that has it (`ss -ltnp` names it), "
               "or choose another port with --listen";
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return "this host has no such address; give --listen one that `ip address` shows";
    case EACCES:
        return "permission denied; run as root, or give --listen a port from 1024 up";
    default:
        return g_strerror(cause);
    }
}

int listener_open(const struct listen_address *address, GError **error)
{
    const struct addrinfo hints = {
        .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
        .ai_socktype = SOCK_STREAM,
    };
    const bool is_wildcard = address->host[0] == '\0';
    g_autofree char *port = g_strdup_printf("%u", address->port);
    g_autofree char *shown = join_host_port(address->host, port);
    struct addrinfo *addresses = NULL;

    const int status = getaddrinfo(is_wildcard ? NULL : address->host, port, &hints, &addresses);
    if (status != 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot listen on %s: %s; give --listen a name or an address of this host",
                    shown, gai_strerror(status));
        return -1;
    }

    // IPv6's wildcard takes IPv4 too. For a name such as localhost, more clients reach IPv4.
    const int result = listen_on_first(addresses, is_wildcard ? AF_INET6 : AF_INET);
    freeaddrinfo(addresses);
    if (result < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot listen on %s: %s", shown,
                    describe_failure(-result));
        return -1;
    }
    return result;
}

char *listener_url(int listener, const char *scheme)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";

    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);

    g_autofree char *authority = join_host_port(host, port);
    return g_strconcat(scheme, "://", authority, NULL);
}
