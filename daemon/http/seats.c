#include "http/seats.h"

// Standing room is shared out too, or one address could fill it and shut out a health probe.
#define MAX_STANDING_PER_ADDRESS (HTTP_MAX_STANDING / 2)

struct seats {
    const struct access *access;
    GMutex lock;
    GPtrArray *tickets; // few enough to count afresh for each connection
};

struct occupancy {
    unsigned seated, seated_from_address;
    unsigned standing, standing_from_address;
};

struct seats *seats_new(const struct access *access)
{
    struct seats *seats = g_new(struct seats, 1);

    seats->access = access;
    g_mutex_init(&seats->lock);
    seats->tickets = g_ptr_array_new_with_free_func(g_free);
    return seats;
}

void seats_free(struct seats *seats)
{
    g_ptr_array_unref(seats->tickets);
    g_mutex_clear(&seats->lock);
    g_free(seats);
}

static struct occupancy count(const struct seats *seats, const struct in6_addr *address)
{
    struct occupancy occupancy = {0};

    for (guint i = 0; i < seats->tickets->len; i++) {
        const struct ticket *ticket = seats->tickets->pdata[i];
        const bool is_from_address = IN6_ARE_ADDR_EQUAL(&ticket->address, address);
        if (ticket->seating == SEATED) {
            occupancy.seated++;
            occupancy.seated_from_address += is_from_address;
        } else {
            occupancy.standing++;
            occupancy.standing_from_address += is_from_address;
        }
    }
    return occupancy;
}

static enum seating choose_seating(const struct seats *seats, const struct in6_addr *address,
                                   struct occupancy occupancy)
{
    if (!access_allows_address(seats->access, address))
        return STANDING_NOT_ALLOWED;
    if (occupancy.seated_from_address >= HTTP_MAX_CONNECTIONS_PER_ADDRESS)
        return STANDING_ADDRESS_FULL;
    return occupancy.seated < HTTP_MAX_CONNECTIONS ? SEATED : STANDING_SERVER_FULL;
}

bool seats_have_room(struct seats *seats, const struct in6_addr *address)
{
    g_mutex_lock(&seats->lock);
    const struct occupancy occupancy = count(seats, address);
    g_mutex_unlock(&seats->lock);

    if (choose_seating(seats, address, occupancy) == SEATED)
        return true;
    // Nor may strangers, however many, shut out a probe from this host.
    return occupancy.standing_from_address < MAX_STANDING_PER_ADDRESS &&
           (occupancy.standing < HTTP_MAX_STANDING || address_is_loopback(address));
}

struct ticket *seats_enter(struct seats *seats, const struct in6_addr *address)
{
    struct ticket *ticket = g_new(struct ticket, 1);

    g_mutex_lock(&seats->lock);
    *ticket = (struct ticket){
        .address = *address,
        .seating = choose_seating(seats, address, count(seats, address)),
    };
    g_ptr_array_add(seats->tickets, ticket);
    g_mutex_unlock(&seats->lock);
    return ticket;
}

void seats_leave(struct seats *seats, struct ticket *ticket)
{
    g_mutex_lock(&seats->lock);
    g_ptr_array_remove_fast(seats->tickets, ticket);
    g_mutex_unlock(&seats->lock);
}
