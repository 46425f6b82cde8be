// The listening socket. We bind it ourselves, so that a failure can name its cause and cure.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

struct listen_address {
    char host[256]; // a name or an address, without brackets; empty for every address
    uint16_t port;  // 0 for any free one
};

// ADDR:PORT, [IPV6]:PORT, NAME:PORT or :PORT. Fails with ERROR_USAGE.
bool listen_address_parse(const char *text, struct listen_address *address, GError **error);

// A listening socket, or -1.
int listener_open(const struct listen_address *address, GError **error);
// A new string, SCHEME://ADDR:PORT, for what the socket is really bound to.
char *listener_url(int listener, const char *scheme);
