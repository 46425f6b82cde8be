#include "http/network.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/error.h"

#define IPV4_BITS   32
#define IPV6_BITS   128
#define IPV4_OFFSET 12 // in a mapped address, in bytes

static struct in6_addr map_ipv4(struct in_addr ipv4)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

    memcpy(&mapped.s6_addr[IPV4_OFFSET], &ipv4, sizeof(ipv4));
    return mapped;
}

// The number of bits in an address of its family, or 0 if `text` is no address.
static unsigned parse_address(const char *text, struct in6_addr *address)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1 ? IPV6_BITS : 0;
    *address = map_ipv4(ipv4);
    return IPV4_BITS;
}

bool network_parse(const char *text, struct network *network, GError **error)
{
    const char *slash = strchrnul(text, '/');
    g_autofree char *address = g_strndup(text, (size_t)(slash - text));
    const unsigned width = parse_address(address, &network->base);
    guint64 prefix = width;

    if (width == 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not an address or a range; write it like 10.1.2.3, 10.0.0.0/8 or "
                    "fd00::/8",
                    text);
        return false;
    }
    if (*slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, width, &prefix, NULL)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "in '%s', what follows the slash must be a number of bits from 0 to %u", text,
                    width);
        return false;
    }
    network->prefix_bits = (uint8_t)(IPV6_BITS - width + prefix);
    return true;
}

bool network_contains(const struct network *network, const struct in6_addr *address)
{
    const size_t whole_bytes = network->prefix_bits / 8;
    const unsigned further_bits = network->prefix_bits % 8;
    const uint8_t *base = network->base.s6_addr;

    if (IN6_IS_ADDR_V4MAPPED(address) && whole_bytes < IPV4_OFFSET)
        return false;
    return memcmp(base, address->s6_addr, whole_bytes) == 0 &&
           (further_bits == 0 ||
            (base[whole_bytes] ^ address->s6_addr[whole_bytes]) >> (8 - further_bits) == 0);
}

struct in6_addr address_of_socket(const struct sockaddr *socket_address)
{
    return socket_address->sa_family == AF_INET
               ? map_ipv4(((const struct sockaddr_in *)socket_address)->sin_addr)
               : ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET);
}

char *address_to_text(const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];

    return g_strdup(IN6_IS_ADDR_V4MAPPED(address)
                        ? inet_ntop(AF_INET, &address->s6_addr[IPV4_OFFSET], text, sizeof(text))
                        : inet_ntop(AF_INET6, address, text, sizeof(text)));
}
