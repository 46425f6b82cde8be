#include "web/assets.h"

#include <stdint.h>
#include <string.h>

#include <glib.h>

#define SHA256_SIZE 32

// Pairs of a path and a text, each with its terminator, up to an empty path. The Makefile gives the
// paths.
__asm__(".pushsection .rodata\n"
        "web_assets:\n"
        ".irp path, " RBLOUPE_ASSETS "\n"
        ".asciz \"\\path\"\n"
        ".incbin \"daemon/web/\\path\"\n"
        ".byte 0\n"
        ".endr\n"
        ".byte 0\n"
        ".popsection\n");
extern const char web_assets[] __attribute__((visibility("hidden")));

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

const char *asset_text(const char *path)
{
    for (const char *entry = web_assets; *entry; entry = after(after(entry))) {
        if (g_str_equal(entry, path))
            return after(entry);
    }
    return NULL;
}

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

const char *asset_policy(void)
{
    static GOnce once = G_ONCE_INIT;

    return g_once(&once, make_policy, NULL);
}
