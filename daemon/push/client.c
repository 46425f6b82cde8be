#include "push/client.h"

#include <string.h>

#include <curl/curl.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text_file.h"

#define PUSH_PATH        "/push.v1.PusherService/Push"
#define CONNECT_SECONDS  10L
#define TOTAL_SECONDS    30L
#define MAX_REPLY_SIZE   16384
#define MAX_QUOTE_SIZE   300
#define MAX_WAIT_SECONDS 300

struct push_client {
    CURL *curl;
    char *token_path;
    char *basic_path;
    char *tenant;
};

static bool is_header_safe(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (g_ascii_iscntrl(*c))
            return false;
    }
    return text[strspn(text, " ")] != '\0';
}

// What follows the scheme in Authorization; empty without a file. The file is read for each
// request, so that a secret can be replaced. Errors never quote it.
static char *read_credential(const struct push_client *client, GError **error)
{
    const char *path = client->token_path ? client->token_path : client->basic_path;

    if (!path)
        return g_strdup("");

    g_autofree char *secret = text_file_read(path, error);
    if (!secret)
        return NULL;
    if (!is_header_safe(secret) ||
        (client->token_path ? strchr(secret, ' ') != NULL : !strchr(secret, ':'))) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' must hold one line: %s", path,
                    client->token_path ? "the token alone" : "USER:PASSWORD");
        return NULL;
    }
    return client->token_path ? g_steal_pointer(&secret)
                              : g_base64_encode((const guchar *)secret, strlen(secret));
}

static struct curl_slist *make_headers(const struct push_client *client, const char *credential)
{
    const char *scheme = client->token_path ? "Bearer" : "Basic";
    g_autofree char *authorization =
        *credential ? g_strdup_printf("Authorization: %s %s", scheme, credential) : NULL;
    g_autofree char *tenant =
        client->tenant ? g_strconcat("X-Scope-OrgID: ", client->tenant, NULL) : NULL;
    const char *const lines[] = {"Content-Type: application/proto", "Expect:", authorization,
                                 tenant};
    struct curl_slist *headers = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        headers = lines[i] ? curl_slist_append(headers, lines[i]) : headers;
    return headers;
}

// A new string, or NULL. Errors do not quote it either, as it may hold a password.
static char *complete_url(const char *text, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";

    if ((!g_str_equal(scheme, "http") && !g_str_equal(scheme, "https")) || !g_uri_get_host(uri) ||
        !*g_uri_get_host(uri) || g_uri_get_query(uri) || g_uri_get_fragment(uri)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--push: give the server's address, like http://pyroscope:4040");
        return NULL;
    }
    if (g_uri_get_userinfo(uri)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--push: every user can read a command line; put USER:PASSWORD in a file, and "
                    "give --push-basic-auth-file");
        return NULL;
    }

    GString *url = g_string_new(text);
    while (g_str_has_suffix(url->str, "/"))
        g_string_truncate(url, url->len - 1);
    return g_string_free(
        g_str_has_suffix(url->str, PUSH_PATH) ? url : g_string_append(url, PUSH_PATH), FALSE);
}

static size_t keep_reply(char *data, size_t size, size_t count, void *reply)
{
    const size_t room = MAX_REPLY_SIZE - ((GString *)reply)->len;

    g_string_append_len(reply, data, (gssize)MIN(size * count, room));
    return size * count;
}

static int check_deadline(void *deadline_ns, G_GNUC_UNUSED curl_off_t to_get,
                          G_GNUC_UNUSED curl_off_t got, G_GNUC_UNUSED curl_off_t to_send,
                          G_GNUC_UNUSED curl_off_t sent)
{
    return clock_now_ns() > *(const _Atomic int64_t *)deadline_ns;
}

static const char *find_misuse(const struct push_settings *settings)
{
    if (settings->token_path && settings->basic_path)
        return "give either --push-token-file or --push-basic-auth-file, not both";
    return settings->tenant && !is_header_safe(settings->tenant)
               ? "--push-tenant: give one line of text"
               : NULL;
}

struct push_client *push_client_new(const struct push_settings *settings, GError **error)
{
    g_autofree char *url = complete_url(settings->url, error);

    if (url && find_misuse(settings))
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_USAGE, find_misuse(settings));
    if (!url || find_misuse(settings))
        return NULL;

    struct push_client *client = g_new(struct push_client, 1);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *client = (struct push_client){curl_easy_init(), g_strdup(settings->token_path),
                                   g_strdup(settings->basic_path), g_strdup(settings->tenant)};
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    curl_easy_setopt(client->curl, CURLOPT_USERAGENT, "rbloupe/" RBLOUPE_VERSION);
    curl_easy_setopt(client->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT, TOTAL_SECONDS);
    curl_easy_setopt(client->curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(client->curl, CURLOPT_XFERINFOFUNCTION, check_deadline);
    curl_easy_setopt(client->curl, CURLOPT_NOPROGRESS, 0L);
    if (g_getenv("SSL_CERT_FILE"))
        curl_easy_setopt(client->curl, CURLOPT_CAINFO, g_getenv("SSL_CERT_FILE"));

    g_autofree char *credential = read_credential(client, error);
    if (!credential)
        g_clear_pointer(&client, push_client_free);
    return client;
}

void push_client_free(struct push_client *client)
{
    curl_easy_cleanup(client->curl);
    curl_global_cleanup();
    g_free(client->token_path);
    g_free(client->basic_path);
    g_free(client->tenant);
    g_free(client);
}

// A gateway's refusal may repeat the request's headers.
static const char *quote(GString *reply, const char *credential)
{
    if (*credential)
        g_string_replace(reply, credential, "(secret)", 0);
    return g_strstrip(g_string_truncate(reply, MAX_QUOTE_SIZE)->str);
}

static struct push_result judge(const struct push_client *client, const char *reply)
{
    long status = 0;
    curl_off_t wait_seconds = 0;

    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &wait_seconds);
    if (status / 100 == 2)
        return (struct push_result){.delivery = DELIVERY_DONE};
    return (struct push_result){
        .delivery =
            status == 408 || status == 429 || status >= 500 ? DELIVERY_LATER : DELIVERY_REJECTED,
        .is_over_limit = status == 429,
        .wait_ns = CLAMP(wait_seconds, 0, MAX_WAIT_SECONDS) * NS_PER_SECOND,
        .reason = g_strdup_printf("status %ld %s", status, reply),
    };
}

struct push_result push_client_send(struct push_client *client, GBytes *request,
                                    const _Atomic int64_t *deadline_ns)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autofree char *credential = read_credential(client, &error);

    if (error)
        return (struct push_result){DELIVERY_LATER, .reason = g_strdup(error->message)};

    struct curl_slist *headers = make_headers(client, credential);
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, g_bytes_get_data(request, NULL));
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(request));
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(client->curl, CURLOPT_XFERINFODATA, (void *)deadline_ns);

    const CURLcode result = curl_easy_perform(client->curl);
    curl_slist_free_all(headers);
    return result == CURLE_OK ? judge(client, quote(reply, credential))
                              : (struct push_result){
                                    DELIVERY_LATER, .reason = g_strdup(curl_easy_strerror(result))};
}
