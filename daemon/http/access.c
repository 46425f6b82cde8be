#include "http/access.h"

#include "base/parse.h"
#include "http/token.h"

#define LOOPBACK_NETWORKS "127.0.0.0/8,::1"
#define PRIVATE_NETWORKS  "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,169.254.0.0/16,fc00::/7,fe80::/10"

struct access {
    GArray *networks;
    GHashTable *host_names;
    struct token *token;      // NULL if none is asked for
    struct tls_identity *tls; // NULL for plain HTTP
};

typedef bool (*add_fn)(struct access *access, const char *word, GError **error);

static bool add_list(struct access *access, const char *list, add_fn add, GError **error)
{
    g_auto(GStrv) words = parse_list(list, ", \t\r\n");

    for (char **word = words; *word; word++) {
        if (!add(access, *word, error))
            return false;
    }
    // An empty list, as from an unset shell variable, gets the error of an empty word.
    return *words || add(access, "", error);
}

static bool add_flag(struct access *access, const char *flag, char *const *lists, add_fn add,
                     GError **error)
{
    for (; lists && *lists; lists++) {
        if (!add_list(access, *lists, add, error)) {
            g_prefix_error(error, "%s: ", flag);
            return false;
        }
    }
    return true;
}

static bool add_network(struct access *access, const char *word, GError **error)
{
    struct network network;

    if (g_ascii_strcasecmp(word, "loopback") == 0)
        return add_list(access, LOOPBACK_NETWORKS, add_network, error);
    if (g_ascii_strcasecmp(word, "private") == 0)
        return add_list(access, PRIVATE_NETWORKS, add_network, error);
    if (!network_parse(word, &network, error))
        return false;
    g_array_append_val(access->networks, network);
    return true;
}

static bool add_host_name(struct access *access, const char *word, GError **error)
{
    return host_names_add(access->host_names, word, error);
}

struct access *access_new(const struct access_settings *settings, const char *listen_host,
                          GError **error)
{
    g_autoptr(access_t) access = g_new0(struct access, 1);

    access->networks = g_array_new(FALSE, FALSE, sizeof(struct network));
    access->host_names = host_names_new();
    host_names_add(access->host_names, listen_host, NULL); // if it is a name
    if (!settings->networks)
        add_list(access, "loopback,private", add_network, NULL);
    if (!add_flag(access, "--allow", settings->networks, add_network, error) ||
        !add_flag(access, "--allow-host", settings->host_names, add_host_name, error))
        return NULL;
    if (settings->token_path) {
        access->token = g_new(struct token, 1);
        if (!token_read(settings->token_path, access->token, error)) {
            g_prefix_error(error, "--token-file: ");
            return NULL;
        }
    }
    if (settings->certificate_path || settings->key_path) {
        access->tls = tls_identity_read(settings->certificate_path, settings->key_path, error);
        if (!access->tls)
            return NULL;
    }
    return g_steal_pointer(&access);
}

void access_free(struct access *access)
{
    if (!access)
        return;
    g_array_unref(access->networks);
    g_hash_table_unref(access->host_names);
    g_free(access->token);
    tls_identity_free(access->tls);
    g_free(access);
}

void access_settings_clear(struct access_settings *settings)
{
    g_strfreev(settings->networks);
    g_strfreev(settings->host_names);
    g_free(settings->token_path);
    g_free(settings->certificate_path);
    g_free(settings->key_path);
}

const struct tls_identity *access_tls(const struct access *access)
{
    return access->tls;
}

bool access_allows_address(const struct access *access, const struct in6_addr *address)
{
    for (guint i = 0; i < access->networks->len; i++) {
        if (network_contains(&g_array_index(access->networks, struct network, i), address))
            return true;
    }
    return false;
}

// We cannot know all the names that neighbours have for this host, so of them only browsers are
// checked. Under TLS, the browser has already checked the name against our certificate.
static bool may_be_rebound(const struct access *access, const struct visitor *visitor)
{
    return !access->tls && visitor->headers.host &&
           (address_is_loopback(&visitor->address) ||
            site_headers_are_browsers(&visitor->headers)) &&
           !host_names_cover(access->host_names, visitor->headers.host);
}

bool access_admits(const struct access *access, const struct visitor *visitor,
                   struct reply *refusal)
{
    // A narrow --allow must not fail the probes that keep the daemon alive.
    const bool is_local_probe = visitor->asks_for_health && address_is_loopback(&visitor->address);
    const bool needs_token = access->token && !visitor->asks_for_health;

    if (!is_local_probe && !access_allows_address(access, &visitor->address)) {
        g_autofree char *address = address_to_text(&visitor->address);
        *refusal = reply_text(HTTP_FORBIDDEN,
                              "%s is not an allowed address; rbloupe's --allow sets them", address);
    } else if (may_be_rebound(access, visitor)) {
        *refusal =
            reply_text(HTTP_FORBIDDEN,
                       "'%s' is not a known name of this host; ask for its IP address, or give "
                       "the name to rbloupe's --allow-host",
                       visitor->headers.host);
    } else if (site_headers_are_foreign(&visitor->headers)) {
        *refusal = reply_text(HTTP_FORBIDDEN, "a page from another origin may not ask rbloupe");
    } else if (needs_token && !token_is_offered(visitor->authorization)) {
        *refusal = reply_text(HTTP_UNAUTHORIZED,
                              "a token is required, as a bearer token or a Basic password");
    } else if (needs_token && !token_is_in(access->token, visitor->authorization)) {
        *refusal = reply_text(HTTP_UNAUTHORIZED, "the token is not the one in --token-file");
    } else {
        return true;
    }
    return false;
}
