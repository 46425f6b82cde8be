// Names the far end of a socket. It only asks: nothing is read from the socket, or set on it.
#pragma once

#include <stdbool.h>

#define SOCKET_PEER_SIZE 128

struct socket_peer {
    char name[SOCKET_PEER_SIZE]; // "" if it has none. A path may hold any bytes
    bool is_final;               // the socket will never have another
};

struct socket_peer socket_peer_of(int socket);
