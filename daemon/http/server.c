#include "http/server.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <microhttpd.h>

#include "base/error.h"
#include "base/text.h"
#include "http/admission.h"
#include "http/content_policy.h"
#include "http/reply_body.h"
#include "http/reply_stream.h"
#include "http/routes.h"

#define IDLE_TIMEOUT_SECONDS 30U
// Well above the limit on headers, so that most requests past it get our reply, not the library's.
#define CONNECTION_MEMORY ((size_t)128 * 1024)
#define TLS_PRIORITIES    "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
// How long a stop waits for clients to take their replies.
#define STOP_GRACE_US       (2 * G_TIME_SPAN_SECOND)
#define RETRY_AFTER_SECONDS "5"

struct http_server {
    struct MHD_Daemon *daemon;
    const struct access *access;
    struct connections *connections;
    struct http_context context;
    atomic_bool is_stopping;
    GMutex lock;
    GCond request_ended;
    unsigned open_requests; // those whose reply is not yet sent
};

struct parameter_list {
    GArray *parameters;
    bool has_nul;
};

static enum MHD_Result add_parameter(void *data, G_GNUC_UNUSED enum MHD_ValueKind kind,
                                     const char *name, size_t name_size, const char *value,
                                     size_t value_size)
{
    struct parameter_list *list = data;
    const struct parameter parameter = {.name = name, .value = value ? value : ""};

    if (strlen(parameter.name) != name_size || strlen(parameter.value) != value_size)
        list->has_nul = true;
    if (name_size > 0 || value_size > 0) // a stray `&` is no parameter
        g_array_append_val(list->parameters, parameter);
    return MHD_YES;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct reply answer(struct http_server *server, struct MHD_Connection *connection,
                           const char *method, const char *path)
{
    g_autoptr(GArray) parameters = g_array_new(FALSE, FALSE, sizeof(struct parameter));
    struct parameter_list list = {.parameters = parameters};

    if (server->is_stopping)
        return reply_text(HTTP_UNAVAILABLE, "rbloupe is stopping");
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter, &list);
    if (list.has_nul)
        return reply_text(HTTP_BAD_REQUEST, "a parameter holds a NUL byte");

    const struct request request = {
        .context = &server->context,
        .path = path,
        .client_fd = socket_of(connection),
        .parameters = (const struct parameter *)parameters->data,
        .parameter_count = parameters->len,
    };
    return routes_answer(method, path, &request);
}

static void add_headers(struct MHD_Response *response, const struct reply *reply)
{
    MHD_add_response_header(response, "Content-Type", reply->content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
    if (g_str_has_prefix(reply->content_type, "text/html") ||
        g_str_has_prefix(reply->content_type, "image/svg+xml"))
        MHD_add_response_header(response, "Content-Security-Policy", content_policy());
    if (reply->profile_id)
        MHD_add_response_header(response, "Rbloupe-Profile-Id", reply->profile_id);
    if (reply->status != HTTP_OK) // without this, pprof hides the text of an error
        MHD_add_response_header(response, "X-Go-Pprof", "1");
    if (reply->status == HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    if (reply->status == HTTP_UNAUTHORIZED) {
        MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"rbloupe\"");
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"rbloupe\"");
    }
    if (reply->lacks_memory)
        MHD_add_response_header(response, "Retry-After", RETRY_AFTER_SECONDS);
    if (reply->range)
        MHD_add_response_header(response, "Rbloupe-Range", reply->range);
    if (reply->extension) {
        g_autofree char *disposition =
            g_strdup_printf("attachment; filename=\"profile%s\"", reply->extension);
        MHD_add_response_header(response, "Content-Disposition", disposition);
    }
    for (guint i = 0; reply->comments && i < reply->comments->len; i++) {
        g_autofree char *comment = text_printable(reply->comments->pdata[i]);
        MHD_add_response_header(response, "Rbloupe-Comment", comment);
    }
}

static enum MHD_Result send_reply(struct http_server *server, struct MHD_Connection *connection,
                                  const char *method, struct reply reply)
{
    struct MHD_Response *response =
        reply_body_to_response(&reply, socket_of(connection), g_str_equal(method, "HEAD"));

    server->context.memory_losses.refused_requests += reply.lacks_memory;
    if (response)
        add_headers(response, &reply);
    reply_clear(&reply);
    if (!response)
        return MHD_NO;
    if (!admission_serves(connection))
        MHD_add_response_header(response, "Connection", "close");

    const enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

// Called once for the headers, once for each piece of a body, and once more at the end. A reply
// before that last call costs the client its connection, so only a refusal is sent then.
static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
                                  const char *method, G_GNUC_UNUSED const char *version,
                                  G_GNUC_UNUSED const char *upload, size_t *upload_size,
                                  void **request_state)
{
    struct http_server *server = data;
    struct reply refusal;

    if (!*request_state && !admission_allows(server->access, connection, path, &refusal))
        return send_reply(server, connection, method, refusal);
    if (*upload_size > 0 || !*request_state) {
        *upload_size = 0; // no route reads a body
        *request_state = connection;
        return MHD_YES;
    }

    g_mutex_lock(&server->lock);
    server->open_requests++;
    g_mutex_unlock(&server->lock);
    *request_state = server; // tells on_request_end() that it was counted
    return send_reply(server, connection, method, answer(server, connection, method, path));
}

static void on_request_end(void *data, G_GNUC_UNUSED struct MHD_Connection *connection,
                           void **request_state,
                           G_GNUC_UNUSED enum MHD_RequestTerminationCode reason)
{
    struct http_server *server = data;

    if (g_steal_pointer(request_state) != server)
        return;
    g_mutex_lock(&server->lock);
    server->open_requests--;
    g_cond_signal(&server->request_ended);
    g_mutex_unlock(&server->lock);
}

static struct MHD_Daemon *start_daemon(struct http_server *server, int listener)
{
    const struct tls_identity *tls = access_tls(server->access);
    const int owned_listener = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | (tls ? MHD_USE_TLS : 0);
    const struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, owned_listener, NULL},
        // Only a backstop: http/connections.c sets the limits.
        {MHD_OPTION_CONNECTION_LIMIT, HTTP_MAX_CONNECTIONS + 2 * HTTP_MAX_REFUSED, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)admission_on_connection, server->connections},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, server},
        // Without TLS, the list ends here.
        {tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_PRIORITIES},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, tls ? tls->certificates : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key : NULL},
        {MHD_OPTION_END, 0, NULL},
    };

    if (owned_listener < 0)
        return NULL;
    return MHD_start_daemon(flags, 0, admission_on_accept, server->connections, on_request, server,
                            MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

// A kept profile is only a convenience, so it goes before a reply that someone is still reading.
static bool reclaim_memory(void *data)
{
    struct http_context *context = data;

    if (kept_profiles_drop_unused(context->kept_profiles))
        context->memory_losses.kept_profiles++;
    else if (reply_streams_cut_slowest())
        context->memory_losses.slow_replies++;
    else
        return false;
    return true;
}

struct http_server *http_server_start(int listener, const struct access *access,
                                      const struct http_sources *sources, GError **error)
{
    g_autoptr(http_server_t) server = g_new0(struct http_server, 1);

    g_mutex_init(&server->lock);
    g_cond_init(&server->request_ended);
    server->access = access;
    server->connections = connections_new(access);
    server->context.sampler = sources->sampler;
    server->context.history = sources->history;
    server->context.pusher = sources->pusher;
    server->context.coverage = sources->coverage;
    server->context.meter = sources->meter;
    server->context.kept_profiles = kept_profiles_new();
    memory_budget_set_reclaimer(reclaim_memory, &server->context);
    server->context.allows_call_probes = sources->allows_call_probes;
    server->context.shutdown_fd = eventfd(0, EFD_CLOEXEC);
    if (server->context.shutdown_fd >= 0)
        server->daemon = start_daemon(server, listener);
    if (!server->daemon) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot start the HTTP server: %s",
                    g_strerror(errno));
        return NULL;
    }
    return g_steal_pointer(&server);
}

// MHD_stop_daemon() shuts every socket at once, so the replies must be out before it. Clients
// that have already proved slow are not waited for.
static void finish_requests(struct http_server *server)
{
    const gint64 deadline = g_get_monotonic_time() + STOP_GRACE_US;

    server->is_stopping = true;
    eventfd_write(server->context.shutdown_fd, 1);
    g_mutex_lock(&server->lock);
    while (server->open_requests > reply_streams_count_slow()) {
        if (!g_cond_wait_until(&server->request_ended, &server->lock, deadline))
            break;
    }
    g_mutex_unlock(&server->lock);
    reply_streams_cut_all();
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon) {
        finish_requests(server);
        MHD_stop_daemon(server->daemon);
    }
    if (server->context.shutdown_fd >= 0)
        close(server->context.shutdown_fd);
    memory_budget_set_reclaimer(NULL, NULL);
    kept_profiles_free(server->context.kept_profiles);
    connections_free(server->connections);
    g_cond_clear(&server->request_ended);
    g_mutex_clear(&server->lock);
    g_free(server);
}
