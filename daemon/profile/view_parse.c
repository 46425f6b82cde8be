// A view's settings as people type them.
#include <string.h>

#include "base/error.h"
#include "base/parse.h"
#include "profile/view.h"

static bool copy_text(char *to, size_t size, const char *value, GError **error)
{
    if (!*value)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "no value is given");
    else if (!g_utf8_validate(value, -1, NULL))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "it is not UTF-8");
    else if (g_strlcpy(to, value, size) >= size)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "it is longer than %zu bytes", size - 1);
    else
        return true;
    return false;
}

// The first of the NULL-terminated `words` is 1, and 0 is a failure.
static int find_word(const char *const *words, const char *value, GError **error)
{
    for (int i = 0; words[i]; i++) {
        if (g_ascii_strcasecmp(value, words[i]) == 0)
            return i + 1;
    }

    g_autofree char *choices = g_strjoinv(", ", (char **)words);
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is none of: %s", value, choices);
    return 0;
}

static bool read_limit(struct view *view, const char *value, GError **error)
{
    guint64 rows = 0;

    if (g_ascii_strcasecmp(value, "all") != 0 &&
        !g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT64, &rows, NULL)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a number of rows; 0 is all of them", value);
        return false;
    }
    view->limit = rows && rows < VIEW_NO_LIMIT ? (uint32_t)rows : VIEW_NO_LIMIT;
    return true;
}

static bool read_focus(struct view *view, const char *value, GError **error)
{
    g_autoptr(GRegex) focus = copy_text(view->focus, sizeof(view->focus), value, error)
                                  ? view_compile_focus(view, error)
                                  : NULL;

    return focus != NULL;
}

bool view_read(struct view *view, const char *name, const char *value, GError **error)
{
    static const char *const sorts[] = {"self", "total", NULL};
    static const char *const units[] = {"request", "second", "run", "share", NULL};
    g_autofree char *word = g_strstrip(g_strdup(value));

    if (g_str_equal(name, "focus"))
        return read_focus(view, value, error);
    if (g_str_equal(name, "by"))
        return copy_text(view->by, sizeof(view->by), word, error);
    if (g_str_equal(name, "limit"))
        return read_limit(view, word, error);
    if (g_str_equal(name, "sort"))
        return (view->sort = (enum view_sort)find_word(sorts, word, error)) != SORT_DEFAULT;
    if (g_str_equal(name, "per"))
        return (view->per = (enum view_unit)find_word(units, word, error)) != PER_DEFAULT;
    return parse_boolean(word,
                         g_str_equal(name, "idle")        ? &view->shows_idle
                         : g_str_equal(name, "hide_gems") ? &view->hides_gems
                                                          : &view->by_thread,
                         error);
}

GRegex *view_compile_focus(const struct view *view, GError **error)
{
    // A pattern may come from any client, and can take for ever on a short name.
    g_autofree char *bounded = g_strconcat("(*LIMIT_MATCH=200000)", view->focus, NULL);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GRegex) plain = g_regex_new(view->focus, 0, 0, &cause);
    GRegex *focus = plain ? g_regex_new(bounded, 0, 0, &cause) : NULL;

    if (!focus)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "it is no regular expression: %s",
                    cause->message);
    return focus;
}
