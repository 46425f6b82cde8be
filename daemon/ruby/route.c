#include "ruby/route.h"

#include <string.h>

#include "ruby/encoding.h"

// Filters are named "before ..." and "after ...", and handlers of errors "ERROR ...".
bool route_is_pattern(const char *method_name)
{
    const size_t verb = strspn(method_name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

    return verb > 0 && method_name[verb] == ' ' && !g_str_has_prefix(method_name, "ERROR ");
}

// One directory tells v1/posts.rb from v2/posts.rb. More would soon reach a release's own, and
// give the route another name with each deploy.
static const char *file_and_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *before = slash ? memrchr(path, '/', (size_t)(slash - path)) : NULL;

    return before ? before + 1 : path;
}

char *route_place(const struct ruby *ruby, const struct raw_sample *sample)
{
    g_autofree char *path = ruby_raw_text_to_utf8(ruby, &sample->action);
    const int32_t line = (int32_t)(sample->action_name >> ruby->vm->layout->first_line_is_fixnum);

    // Some of Roda's plugins put a block of their own around every route's.
    if (strstr(path, "/lib/roda/plugins/"))
        return NULL;
    return g_strdup_printf("%s:%" G_GINT32_FORMAT, file_and_directory(path), line);
}
