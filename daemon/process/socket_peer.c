#include "process/socket_peer.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <glib.h>

#include "bpf/udp_peer.h"

#define MAPPED_IPV4_OFFSET 12

// The kernel's numbers. The header that has them conflicts with the one for its struct tcp_info.
enum tcp_state {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_FIN_WAIT1 = 4,
    STATE_FIN_WAIT2 = 5,
    STATE_CLOSE_WAIT = 8,
    STATE_LISTEN = 10,
};

enum opening {
    OPENING_UNKNOWN,
    OPENING_ACCEPTED,
    OPENING_CONNECTED
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static int option_of(int socket, int name)
{
    int value = -1;
    socklen_t size = sizeof(value);

    return getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

static bool read_tcp_info(int socket, struct tcp_info *info)
{
    socklen_t size = sizeof(*info);

    return getsockopt(socket, IPPROTO_TCP, TCP_INFO, info, &size) == 0 &&
           size >= offsetof(struct tcp_info, tcpi_bytes_retrans) + sizeof(info->tcpi_bytes_retrans);
}

// No flag says which side opened a connection, and its listener may be closed or another process's.
// But a SYN takes a sequence number, and only the side that connected counts that among its
// acknowledged bytes. So that side has used one number more than it has sent data.
static enum opening opening_of(int socket, const struct tcp_info *info)
{
    const uint8_t state = info->tcpi_state;
    const bool has_sent_fin =
        state == STATE_FIN_WAIT2 || (state == STATE_FIN_WAIT1 && !info->tcpi_notsent_bytes);
    struct tcp_info again;
    int queued = 0;

    if (state == STATE_SYN_SENT)
        return OPENING_CONNECTED;
    if (state != STATE_ESTABLISHED && state != STATE_CLOSE_WAIT && state != STATE_FIN_WAIT1 &&
        state != STATE_FIN_WAIT2)
        return OPENING_UNKNOWN;
    if (ioctl(socket, SIOCOUTQ, &queued) != 0 || !read_tcp_info(socket, &again) ||
        again.tcpi_state != state || again.tcpi_bytes_acked != info->tcpi_bytes_acked ||
        again.tcpi_bytes_sent != info->tcpi_bytes_sent ||
        again.tcpi_notsent_bytes != info->tcpi_notsent_bytes)
        return OPENING_UNKNOWN;

    const uint64_t numbers = info->tcpi_bytes_acked + (uint64_t)queued - info->tcpi_notsent_bytes;
    const uint64_t data = info->tcpi_bytes_sent - info->tcpi_bytes_retrans + has_sent_fin;
    if (numbers == data)
        return OPENING_ACCEPTED;
    return numbers == data + 1 ? OPENING_CONNECTED : OPENING_UNKNOWN;
}

static uint16_t port_of(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

// Unlike getpeername(), this option answers while the connection is still being made.
static void name_remote_address(int socket, const union address *own, bool is_udp,
                                struct socket_peer *peer)
{
    const bool is_v4 = own->any.sa_family == AF_INET;
    union address remote = {0};
    socklen_t size = is_v4 ? sizeof(remote.v4) : sizeof(remote.v6);
    char host[INET6_ADDRSTRLEN];

    if (getsockopt(socket, SOL_SOCKET, SO_PEERNAME, &remote, &size) != 0 ||
        (is_udp && !udp_peer_is_server(port_of(own), port_of(&remote))))
        return;
    if (is_v4 || IN6_IS_ADDR_V4MAPPED(&remote.v6.sin6_addr)) {
        const void *bytes = is_v4 ? (const void *)&remote.v4.sin_addr
                                  : &remote.v6.sin6_addr.s6_addr[MAPPED_IPV4_OFFSET];

        if (inet_ntop(AF_INET, bytes, host, sizeof(host)))
            g_snprintf(peer->name, sizeof(peer->name), "%s:%u", host, port_of(&remote));
    } else if (inet_ntop(AF_INET6, &remote.v6.sin6_addr, host, sizeof(host))) {
        g_snprintf(peer->name, sizeof(peer->name), "[%s]:%u", host, port_of(&remote));
    }
}

static void name_tcp_peer(int socket, const union address *own, struct socket_peer *peer)
{
    struct tcp_info info;

    if (!read_tcp_info(socket, &info))
        return;

    const enum opening opening = opening_of(socket, &info);
    if (opening == OPENING_ACCEPTED)
        g_snprintf(peer->name, sizeof(peer->name), "client of :%u", port_of(own));
    else if (opening == OPENING_CONNECTED)
        name_remote_address(socket, own, false, peer);
    // After a failure, a socket may try another address.
    peer->is_final =
        info.tcpi_state == STATE_LISTEN || (peer->name[0] && info.tcpi_state != STATE_SYN_SENT);
}

static bool has_path(socklen_t size)
{
    return size > offsetof(struct sockaddr_un, sun_path);
}

// An abstract name starts with a NUL, which is written as @ by custom.
static void name_path(const char *prefix, const union address *address, socklen_t size,
                      struct socket_peer *peer)
{
    const char *path = address->local.sun_path;
    const bool is_abstract = !path[0];
    const size_t length =
        MIN(size, sizeof(address->local)) - offsetof(struct sockaddr_un, sun_path);

    g_snprintf(peer->name, sizeof(peer->name), "%s%s%.*s", prefix, is_abstract ? "@" : "",
               (int)(length - is_abstract), path + is_abstract);
}

// An accepted socket bears its listener's path. If both ends of a connection have one, nothing says
// which is the client's.
static void name_unix_peer(int socket, const union address *own, socklen_t own_size,
                           struct socket_peer *peer)
{
    const bool is_datagram = option_of(socket, SO_TYPE) == SOCK_DGRAM;
    union address remote = {0};
    socklen_t size = sizeof(remote);

    if (getpeername(socket, &remote.any, &size) != 0) {
        peer->is_final = option_of(socket, SO_ACCEPTCONN) == 1;
        return;
    }
    peer->is_final = !is_datagram;
    if (has_path(size) && !has_path(own_size))
        name_path("", &remote, size, peer);
    else if (!has_path(size) && has_path(own_size))
        name_path("client of ", own, own_size, peer);
    else if (!has_path(size))
        g_strlcpy(peer->name, "socket pair", sizeof(peer->name));
}

struct socket_peer socket_peer_of(int socket)
{
    struct socket_peer peer = {0};
    union address own = {0};
    socklen_t size = sizeof(own);

    if (getsockname(socket, &own.any, &size) != 0)
        return peer;
    if (own.any.sa_family == AF_UNIX)
        name_unix_peer(socket, &own, size, &peer);
    else if (own.any.sa_family != AF_INET && own.any.sa_family != AF_INET6)
        peer.is_final = true;
    else if (option_of(socket, SO_TYPE) == SOCK_DGRAM)
        name_remote_address(socket, &own, true, &peer);
    else
        name_tcp_peer(socket, &own, &peer);
    return peer;
}
