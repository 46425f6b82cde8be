#include "http/content_policy.h"

#include <stdint.h>

#include <glib.h>

#include "base/assets.h"

#define SHA256_SIZE 32

static char *hash_of(const char *path)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t digest[SHA256_SIZE];
    gsize size = sizeof(digest);

    g_checksum_update(checksum, (const guchar *)asset_text(path), -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

static void *make_policy(G_GNUC_UNUSED void *data)
{
    g_autofree char *script = hash_of("svg/flamegraph.js");
    g_autofree char *style = hash_of("svg/flamegraph.css");

    return g_strdup_printf("default-src 'none'; script-src 'self' 'sha256-%s'; "
                           "style-src 'self' 'sha256-%s'; connect-src 'self'; img-src 'self'; "
                           "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                           "require-trusted-types-for 'script'",
                           script, style);
}

const char *content_policy(void)
{
    static GOnce once = G_ONCE_INIT;

    return g_once(&once, make_policy, NULL);
}
