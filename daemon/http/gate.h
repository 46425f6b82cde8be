// Puts each connection and request of libmicrohttpd's to the access rules and the limits.
#pragma once

#include <microhttpd.h>

#include "http/seats.h"

// An MHD_AcceptPolicyCallback and an MHD_NotifyConnectionCallback. Their data is the seats.
enum MHD_Result gate_on_accept(void *seats, const struct sockaddr *client, socklen_t size);
void gate_on_connection(void *seats, struct MHD_Connection *connection, void **ticket,
                        enum MHD_ConnectionNotificationCode event);

// If false, `*refusal` is the reply. It needs only the request's headers.
bool gate_admits(const struct access *access, struct MHD_Connection *connection, const char *path,
                 struct reply *refusal);
// Whether the connection may stay open for another request.
bool gate_has_seated(struct MHD_Connection *connection);
