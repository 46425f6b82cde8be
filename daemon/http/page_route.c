#include "http/page_route.h"

#include <string.h>

#include "base/assets.h"
#include "collect/windows.h"
#include "profile/figures.h"
#include "profile/profile_type.h"
#include "store/history.h"

#define TYPES_MARKER   "<!-- profile types -->"
#define FIGURES_MARKER "<!-- figures -->"

static const struct {
    const char *extension;
    const char *content_type;
} kinds[] = {
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

static struct reply reply_with(GBytes *body, const char *content_type)
{
    return (struct reply){.status = HTTP_OK, .content_type = content_type, .body = body};
}

static void insert_types(GString *page, const struct history *history)
{
    g_autoptr(GString) options = g_string_new(NULL);

    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        const struct profile_type *type = &profile_types[i];
        g_autofree char *option = g_markup_printf_escaped(
            "<option value=\"%s\"%s%s%s>%s</option>", type->name,
            type->is_reading ? " data-reading" : "", type->kind == PROFILE_CPU ? " selected" : "",
            history && windows_have(history->windows, type->kind) ? " data-always" : "",
            type->title);

        g_string_append(options, option);
    }
    g_string_replace(page, TYPES_MARKER, options->str, 1);
}

static void insert_figures(GString *page)
{
    g_autoptr(GString) options = g_string_new(NULL);

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        g_autofree char *option =
            g_markup_printf_escaped("<option value=\"%s\">%s</option>", figure_types[figure].name,
                                    figure_types[figure].title);

        g_string_append(options, option);
    }
    g_string_replace(page, FIGURES_MARKER, options->str, 1);
}

// The choices come in the page itself, so they are there before any script looks for them.
struct reply page_route(const struct request *request)
{
    GString *page = g_string_new(asset_text("page/index.html"));

    insert_types(page, request->context->history);
    insert_figures(page);
    return reply_with(g_string_free_to_bytes(page), "text/html; charset=utf-8");
}

struct reply page_file_route(const struct request *request)
{
    const char *text = asset_text(request->path + strlen("/"));

    for (size_t i = 0; text && i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_suffix(request->path, kinds[i].extension))
            return reply_with(g_bytes_new_static(text, strlen(text)), kinds[i].content_type);
    }
    return reply_text(HTTP_NOT_FOUND, "the page has no file '%s'", request->path);
}
