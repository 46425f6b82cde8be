#include "base/assets.h"

#include <string.h>

#include <glib.h>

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
