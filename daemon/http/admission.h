// Puts each connection and request of libmicrohttpd's to the access rules and the limits.
#pragma once

#include <microhttpd.h>

#include "http/connections.h"

// An MHD_AcceptPolicyCallback and an MHD_NotifyConnectionCallback. Their data is a struct
// connections.
enum MHD_Result admission_on_accept(void *connections, const struct sockaddr *client,
                                    socklen_t size);
void admission_on_connection(void *connections, struct MHD_Connection *connection, void **record,
                             enum MHD_ConnectionNotificationCode event);

// If false, `*refusal` is the reply. It needs only the request's headers.
bool admission_allows(const struct access *access, struct MHD_Connection *connection,
                      const char *path, struct reply *refusal);
// Whether the connection may stay open for another request.
bool admission_serves(struct MHD_Connection *connection);
