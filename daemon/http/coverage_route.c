#include "http/coverage_route.h"

#include "collect/coverage_watch.h"
#include "format/coverage_json.h"
#include "format/coverage_report.h"
#include "http/range_query.h"

#define PLAIN_TEXT       "text/plain; charset=utf-8"
#define BYTES_PER_METHOD 600 // in the union, and in the reply

static void write_json(const struct coverage *coverage, struct sink *sink)
{
    coverage_json_write(coverage, NULL, sink);
}

static const struct coverage_format {
    const char *name;
    const char *content_type;
    void (*write)(const struct coverage *coverage, struct sink *sink);
} formats[] = {
    {"json", "application/json", write_json},
    {"text", PLAIN_TEXT, coverage_report_text},
    {"lcov", PLAIN_TEXT, coverage_report_lcov},
};

static const struct coverage_format *find_format(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (!name || g_ascii_strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    }
    return NULL;
}

struct reply coverage_route(const struct request *request)
{
    const struct range_syntax syntax = {"format", (const char *const[]){NULL}, 0};
    struct coverage_watch *watch = request->context->coverage;
    g_auto(range_query_t) query = {0};
    g_auto(memory_claim_t) claim = {0};
    g_auto(sink_t) sink = sink_to_memory();
    g_autoptr(GError) error = NULL;

    if (!range_query_parse(request, &syntax, &query, &error))
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);

    const struct coverage_format *format = find_format(query.choice);
    if (!format)
        return reply_text(HTTP_BAD_REQUEST,
                          "format: unknown format '%s'; the choices are: json, text, lcov",
                          query.choice);
    if (!watch)
        return reply_text(HTTP_UNPROCESSABLE, "this rbloupe has --no-coverage");

    g_autoptr(coverage_t) coverage =
        coverage_watch_report(watch, query.filter, request_cancel(request), &error);
    if (!coverage || !request_claim_memory(request, &claim, 0,
                                           (int64_t)coverage->count * BYTES_PER_METHOD, &error))
        return reply_error(error);
    if (!coverage->until) {
        g_ptr_array_add(coverage->notes, NULL);

        g_autofree char *causes = g_strjoinv("; ", (char **)coverage->notes->pdata);
        return reply_text(HTTP_UNPROCESSABLE, "no Ruby that matches has been read%s%s",
                          *causes ? ": " : "", causes);
    }
    format->write(coverage, &sink);
    return (struct reply){
        .status = HTTP_OK, .content_type = format->content_type, .body = sink_take(&sink)};
}
