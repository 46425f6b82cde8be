#include "http/admission.h"

#define MAX_HEADER_KIB          16U
#define REFUSED_TIMEOUT_SECONDS 5U

enum MHD_Result admission_on_accept(void *connections, const struct sockaddr *client,
                                    G_GNUC_UNUSED socklen_t size)
{
    const struct in6_addr address = address_of_socket(client);

    return connections_have_room(connections, &address) ? MHD_YES : MHD_NO;
}

void admission_on_connection(void *connections, struct MHD_Connection *connection, void **record,
                             enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        connections_remove(connections, *record);
        return;
    }

    const struct in6_addr address = address_of_socket(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    *record = connections_add(connections, &address);
    if (!admission_serves(connection))
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  REFUSED_TIMEOUT_SECONDS);
}

static const struct open_connection *record_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

bool admission_serves(struct MHD_Connection *connection)
{
    return record_of(connection)->verdict == CONNECTION_SERVED;
}

bool admission_allows(const struct access *access, struct MHD_Connection *connection,
                      const char *path, struct reply *refusal)
{
    const struct open_connection *record = record_of(connection);
    const size_t header_size =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    const struct visitor visitor = {
        .address = record->address,
        .headers.host = header(connection, "Host"),
        .headers.origin = header(connection, "Origin"),
        .headers.fetch_site = header(connection, "Sec-Fetch-Site"),
        .headers.fetch_destination = header(connection, "Sec-Fetch-Dest"),
        .headers.fetch_mode = header(connection, "Sec-Fetch-Mode"),
        .headers.language = header(connection, "Accept-Language"),
        .headers.user_agent = header(connection, "User-Agent"),
        .authorization = header(connection, "Authorization"),
        .asks_for_health = g_str_equal(path, "/healthz"),
    };

    if (header_size > MAX_HEADER_KIB * 1024) {
        *refusal = reply_text(HTTP_HEADERS_TOO_LARGE,
                              "the URL and headers take %zu bytes; the limit is %u KiB",
                              header_size, MAX_HEADER_KIB);
        return false;
    }
    if (!access_admits(access, &visitor, refusal))
        return false;
    // A busy daemon is a healthy one: a failed probe would have it restarted.
    if (record->verdict == CONNECTION_SERVED || visitor.asks_for_health)
        return true;

    const bool is_per_address = record->verdict == CONNECTION_ADDRESS_FULL;
    *refusal = reply_text(HTTP_TOO_MANY_REQUESTS,
                          "too many connections: %u are open%s; ask again when one closes",
                          is_per_address ? HTTP_MAX_CONNECTIONS_PER_ADDRESS : HTTP_MAX_CONNECTIONS,
                          is_per_address ? " from your address" : "");
    return false;
}
