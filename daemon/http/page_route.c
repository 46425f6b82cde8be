#include "http/page_route.h"

#include <string.h>

#include "base/assets.h"

static const struct {
    const char *extension;
    const char *content_type;
} kinds[] = {
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

static struct reply reply_static(const char *text, const char *content_type)
{
    return (struct reply){
        .status = HTTP_OK,
        .content_type = content_type,
        .body = g_bytes_new_static(text, strlen(text)),
    };
}

struct reply page_route(G_GNUC_UNUSED const struct request *request)
{
    return reply_static(asset_text("page/index.html"), "text/html; charset=utf-8");
}

struct reply page_file_route(const struct request *request)
{
    const char *text = asset_text(request->path + strlen("/"));

    for (size_t i = 0; text && i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_suffix(request->path, kinds[i].extension))
            return reply_static(text, kinds[i].content_type);
    }
    return reply_text(HTTP_NOT_FOUND, "the page has no file '%s'", request->path);
}
