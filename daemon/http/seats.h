// Counts connections against their limits. One that gets no seat stands just long enough to be told
// why. Standing room is counted apart, so that refused clients take nothing from the others.
#pragma once

#include "http/access.h"

#define HTTP_MAX_CONNECTIONS             256U
#define HTTP_MAX_CONNECTIONS_PER_ADDRESS 128U
#define HTTP_MAX_STANDING                64U

enum seating {
    SEATED,
    STANDING_NOT_ALLOWED,
    STANDING_ADDRESS_FULL,
    STANDING_SERVER_FULL,
};

struct ticket {
    struct in6_addr address;
    enum seating seating;
};

struct seats;

// `access` must outlive them. Any thread may use them.
struct seats *seats_new(const struct access *access);
void seats_free(struct seats *seats);

// Whether a connection from there could so much as stand.
bool seats_have_room(struct seats *seats, const struct in6_addr *address);
struct ticket *seats_enter(struct seats *seats, const struct in6_addr *address);
// Frees the ticket.
void seats_leave(struct seats *seats, struct ticket *ticket);
