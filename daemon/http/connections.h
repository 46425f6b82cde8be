// Counts connections against their limits. One that is refused stays just long enough to be told
// why. Those are counted apart, so that refused clients take nothing from the others.
#pragma once

#include "http/access.h"

#define HTTP_MAX_CONNECTIONS             256U
#define HTTP_MAX_CONNECTIONS_PER_ADDRESS 128U
#define HTTP_MAX_REFUSED                 64U

enum connection_verdict {
    CONNECTION_SERVED,
    CONNECTION_NOT_ALLOWED,
    CONNECTION_ADDRESS_FULL,
    CONNECTION_SERVER_FULL,
};

struct open_connection {
    struct in6_addr address;
    enum connection_verdict verdict;
};

struct connections;

// `access` must outlive them. Any thread may use them.
struct connections *connections_new(const struct access *access);
void connections_free(struct connections *connections);

// Whether a connection from there could be served, or at least be told why not.
bool connections_have_room(struct connections *connections, const struct in6_addr *address);
struct open_connection *connections_add(struct connections *connections,
                                        const struct in6_addr *address);
// Frees the record.
void connections_remove(struct connections *connections, struct open_connection *record);
