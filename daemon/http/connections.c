#include "http/connections.h"

// The room for refusals is shared out too, or one address could fill it and shut out a health
// probe.
#define MAX_REFUSED_PER_ADDRESS (HTTP_MAX_REFUSED / 2)

struct connections {
    const struct access *access;
    GMutex lock;
    GPtrArray *open; // few enough to count afresh for each connection
};

struct occupancy {
    unsigned served, served_from_address;
    unsigned refused, refused_from_address;
};

struct connections *connections_new(const struct access *access)
{
    struct connections *connections = g_new(struct connections, 1);

    connections->access = access;
    g_mutex_init(&connections->lock);
    connections->open = g_ptr_array_new_with_free_func(g_free);
    return connections;
}

void connections_free(struct connections *connections)
{
    g_ptr_array_unref(connections->open);
    g_mutex_clear(&connections->lock);
    g_free(connections);
}

static struct occupancy count(const struct connections *connections, const struct in6_addr *address)
{
    struct occupancy occupancy = {0};

    for (guint i = 0; i < connections->open->len; i++) {
        const struct open_connection *record = connections->open->pdata[i];
        const bool is_from_address = IN6_ARE_ADDR_EQUAL(&record->address, address);
        if (record->verdict == CONNECTION_SERVED) {
            occupancy.served++;
            occupancy.served_from_address += is_from_address;
        } else {
            occupancy.refused++;
            occupancy.refused_from_address += is_from_address;
        }
    }
    return occupancy;
}

static enum connection_verdict choose_verdict(const struct connections *connections,
                                              const struct in6_addr *address,
                                              struct occupancy occupancy)
{
    if (!access_allows_address(connections->access, address))
        return CONNECTION_NOT_ALLOWED;
    if (occupancy.served_from_address >= HTTP_MAX_CONNECTIONS_PER_ADDRESS)
        return CONNECTION_ADDRESS_FULL;
    return occupancy.served < HTTP_MAX_CONNECTIONS ? CONNECTION_SERVED : CONNECTION_SERVER_FULL;
}

bool connections_have_room(struct connections *connections, const struct in6_addr *address)
{
    g_mutex_lock(&connections->lock);
    const struct occupancy occupancy = count(connections, address);
    g_mutex_unlock(&connections->lock);

    if (choose_verdict(connections, address, occupancy) == CONNECTION_SERVED)
        return true;
    // Nor may strangers, however many, shut out a probe from this host.
    return occupancy.refused_from_address < MAX_REFUSED_PER_ADDRESS &&
           (occupancy.refused < HTTP_MAX_REFUSED || address_is_loopback(address));
}

struct open_connection *connections_add(struct connections *connections,
                                        const struct in6_addr *address)
{
    struct open_connection *record = g_new(struct open_connection, 1);

    g_mutex_lock(&connections->lock);
    *record = (struct open_connection){
        .address = *address,
        .verdict = choose_verdict(connections, address, count(connections, address)),
    };
    g_ptr_array_add(connections->open, record);
    g_mutex_unlock(&connections->lock);
    return record;
}

void connections_remove(struct connections *connections, struct open_connection *record)
{
    g_mutex_lock(&connections->lock);
    g_ptr_array_remove_fast(connections->open, record);
    g_mutex_unlock(&connections->lock);
}
