#include "http/cross_site.h"

#include <netdb.h>
#include <string.h>

#include "base/error.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_DIGITS ".-_"

// Over plain HTTP, a page's request to its own name has no Sec-Fetch-* and no Origin, and the page
// can drop Referer and replace User-Agent. It can replace Accept-Language too, even with nothing,
// but it cannot keep that header from being sent.
bool site_headers_are_browsers(const struct site_headers *headers)
{
    if (headers->origin || headers->fetch_site ||
        (headers->user_agent && g_str_has_prefix(headers->user_agent, "Mozilla/")))
        return true;
    // Node's fetch() sends Accept-Language as well. It adds Sec-Fetch-Mode, which no page can set
    // and no browser sends without Sec-Fetch-Site.
    return headers->language && !headers->fetch_mode;
}

bool site_headers_are_foreign(const struct site_headers *headers)
{
    // The browser's own verdict comes first: a proxy on the way may have changed Host.
    if (headers->fetch_site)
        return !g_str_equal(headers->fetch_site, "same-origin") &&
               !g_str_equal(headers->fetch_site, "none") &&
               g_strcmp0(headers->fetch_destination, "document") != 0;
    if (!headers->origin)
        return false;

    const char *scheme_end = strstr(headers->origin, "://");
    return !scheme_end || !headers->host ||
           g_ascii_strcasecmp(scheme_end + strlen("://"), headers->host) != 0;
}

// A new string: in lower case, and without port, brackets or final dot. NULL if it is malformed.
static char *host_of(const char *authority)
{
    g_autofree char *lower = g_ascii_strdown(authority, -1);
    g_autofree char *url = g_strconcat("//", g_strstrip(lower), NULL);
    char *host = NULL;

    if (strpbrk(lower, "/@?#%") ||
        !g_uri_split(url, G_URI_FLAGS_NONE, NULL, NULL, &host, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    if (host && g_str_has_suffix(host, "."))
        host[strlen(host) - 1] = '\0';
    return host;
}

// Debian puts a host's short and full names at 127.0.1.1. Unlike a lookup, this never waits for
// DNS.
static void add_aliases_from_hosts_file(GHashTable *names, const char *own_name)
{
    sethostent(0);
    for (const struct hostent *entry; (entry = gethostent());) {
        if (!g_str_equal(entry->h_name, own_name) &&
            !g_strv_contains((const char *const *)entry->h_aliases, own_name))
            continue;
        host_names_add(names, entry->h_name, NULL);
        for (char *const *alias = entry->h_aliases; *alias; alias++)
            host_names_add(names, *alias, NULL);
    }
    endhostent();
}

GHashTable *host_names_new(void)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    host_names_add(names, g_get_host_name(), NULL);
    add_aliases_from_hosts_file(names, g_get_host_name());
    return names;
}

bool host_names_add(GHashTable *names, const char *text, GError **error)
{
    g_autofree char *name = host_of(text);

    if (!name || !*name ||
        (name[strspn(name, NAME_CHARACTERS)] && !g_hostname_is_ip_address(name))) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a host name; write it like profiles.example.com, with no scheme, "
                    "path or wildcard",
                    text);
        return false;
    }
    g_hash_table_add(names, g_steal_pointer(&name));
    return true;
}

bool host_names_cover(GHashTable *names, const char *host_header)
{
    g_autofree char *name = host_of(host_header);

    // Browsers resolve *.localhost themselves.
    return name && (g_hostname_is_ip_address(name) || g_str_equal(name, "localhost") ||
                    g_str_has_suffix(name, ".localhost") || g_hash_table_contains(names, name));
}
