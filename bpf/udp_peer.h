// Which connected UDP sockets may name their far end, for the kernel's side and the daemon's alike.
//
// A server may connect() its socket to a client, and nothing on a UDP socket says which side spoke
// first. Nor does it help to know who chose our port: a server may let the kernel choose, and
// Resolv chooses its own. So the ports decide. Clients send from high ports, from those of
// bindresvport(), which start at 512, or from the server's own well-known one, as with NTP.
#pragma once

#define UDP_FIRST_RPC_CLIENT_PORT   512
#define UDP_FIRST_UNPRIVILEGED_PORT 1024

static inline int udp_peer_is_server(unsigned int own_port, unsigned int remote_port)
{
    return remote_port < UDP_FIRST_RPC_CLIENT_PORT && own_port >= UDP_FIRST_UNPRIVILEGED_PORT;
}
