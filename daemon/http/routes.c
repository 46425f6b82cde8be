#include "http/routes.h"

#include "base/clock.h"
#include "http/coverage_route.h"
#include "http/metrics_route.h"
#include "http/page_route.h"
#include "http/processes_route.h"
#include "http/profile_route.h"
#include "http/requests_route.h"
#include "http/snapshot_route.h"
#include "http/timeline_route.h"

#define HEALTH_LIMIT_NS (3 * NS_PER_SECOND)

static struct reply health_route(const struct request *request)
{
    return sampler_is_turning(request->context->sampler, HEALTH_LIMIT_NS)
               ? reply_text(HTTP_OK, "ok")
               : reply_text(HTTP_UNAVAILABLE, "the sampler has stopped; restart rbloupe");
}

static const struct route {
    const char *path;
    struct reply (*answer)(const struct request *request);
    bool takes_parameters;
} routes[] = {
    {"/profile", profile_route, true},
    {"/debug/pprof/profile", profile_route_for_scrapers, true},
    {"/debug/pprof/heap", heap_route_for_scrapers, true},
    {"/processes", processes_route, false},
    {"/timeline", timeline_route, true},
    {"/requests", requests_route, true},
    {"/coverage", coverage_route, true},
    {"/snapshot", snapshot_route, true},
    {"/metrics", metrics_route, false},
    {"/healthz", health_route, false},
    {"/", page_route, false},
};

static const struct route *find_route(const char *path)
{
    static const struct route page_files = {PAGE_FILES, page_file_route, false};

    if (g_str_has_prefix(path, page_files.path))
        return &page_files;
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (g_str_equal(path, routes[i].path))
            return &routes[i];
    }
    return NULL;
}

static struct reply no_such_route(const char *path)
{
    g_autoptr(GString) paths = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
        g_string_append_printf(paths, "%s%s", i > 0 ? ", " : "", routes[i].path);
    return reply_text(HTTP_NOT_FOUND, "nothing is at '%s'; the routes are: %s", path, paths->str);
}

struct reply routes_answer(const char *method, const char *path, const struct request *request)
{
    const struct route *route = find_route(path);

    if (!route)
        return no_such_route(path);
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        return reply_text(HTTP_METHOD_NOT_ALLOWED, "%s does not take %s; use GET", path, method);
    if (!route->takes_parameters && request->parameter_count > 0)
        return reply_text(HTTP_BAD_REQUEST, "unknown parameter '%s'; %s takes none",
                          request->parameters[0].name, path);
    return route->answer(request);
}
