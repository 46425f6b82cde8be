// Ranges of IP addresses. An IPv4 address is held in its mapped form, ::ffff:A.B.C.D, which is how
// a socket that takes both families reports it.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

struct network {
    struct in6_addr base;
    uint8_t prefix_bits; // of all 128
};

// 10.0.0.0/8, fd00::/8 or one address. Bits past the prefix are ignored. Fails with ERROR_USAGE.
bool network_parse(const char *text, struct network *network, GError **error);
// An IPv6 range, even ::/0, holds no IPv4 address.
bool network_contains(const struct network *network, const struct in6_addr *address);

struct in6_addr address_of_socket(const struct sockaddr *socket_address);
bool address_is_loopback(const struct in6_addr *address);
// A new string, in the address's own family.
char *address_to_text(const struct in6_addr *address);
