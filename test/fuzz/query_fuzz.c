// The input is a URL's query, after decoding. Each value is also given to every parser of values.
#include <string.h>

#include "base/parse.h"
#include "fuzz.h"
#include "http/cross_site.h"
#include "http/network.h"
#include "http/profile_query.h"

#define MAX_PARAMETERS 32
#define NOW_MS         INT64_C(1767225600000)

static void parse_value(const char *text)
{
    g_autoptr(GHashTable) hosts = host_names_new();
    struct network network;
    int64_t number;
    double share;
    pid_t pid;
    bool flag;

    g_assert_true(!parse_duration(text, &number, NULL) || number > 0);
    g_assert_true(!parse_size(text, &number, NULL) || number >= 0);
    g_assert_true(!parse_pid(text, &pid, NULL) || pid > 0);
    g_assert_true(!parse_percentage(text, &share, NULL) || (share > 0 && share <= 1));
    parse_time(text, NOW_MS, &number, NULL);
    parse_boolean(text, &flag, NULL);
    if (network_parse(text, &network, NULL))
        network_contains(&network, &in6addr_loopback);
    format_for_path(text, format_default(), NULL);
    host_names_add(hosts, text, NULL);
    host_names_cover(hosts, text);
    site_headers_are_foreign(&(struct site_headers){.host = text, .origin = text});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    g_auto(GStrv) parts = g_strsplit(text, "&", MAX_PARAMETERS);
    struct parameter parameters[MAX_PARAMETERS];
    g_autoptr(GError) error = NULL;
    size_t count = 0;

    for (; parts[count]; count++) {
        char *value = strchrnul(parts[count], '=');

        if (*value)
            *value++ = '\0';
        parameters[count] = (struct parameter){parts[count], value};
        parse_value(value);
    }

    g_autoptr(profile_query_t) query = profile_query_parse(parameters, count, &error);
    g_assert_true(!query != !error);
    if (error)
        g_bytes_unref(reply_text(HTTP_BAD_REQUEST, "%s", error->message).body);
    return 0;
}
