#include "push/labelling.h"

#include <string.h>

#include "base/error.h"
#include "base/parse.h"
#include "profile/profile_type.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"
#define NO_SERVICE      "ruby"

// Each distinct set of labels becomes a series there. `service` goes on the series itself.
static const char *const never_pushed[] = {"pid",  "process", "thread",  "gvl_holder",
                                           "peer", "feature", "service", NULL};
static const char *const of_every_type[] = {"endpoint",  "unit", "container_id", "container", "pod",
                                            "namespace", "ruby", "jit",          "version",   NULL};

static bool add_label(struct push_labelling *labelling, const char *text, GError **error)
{
    const size_t size = strspn(text, NAME_CHARACTERS);
    g_autofree char *name = g_strndup(text, size);

    if (!size || text[size] != '=' || !text[size + 1] || g_ascii_isdigit(*text) ||
        g_str_has_prefix(text, "__")) {
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_USAGE,
            "--label: '%s' is not KEY=VALUE with a key of letters, digits and _, like env=prod",
            text);
        return false;
    }

    const struct labels *labels = labels_with(labelling->added, name, text + size + 1);
    labels_unref(labelling->added);
    labelling->added = labels;
    return true;
}

static void append_new_keys(GPtrArray *keys, const char *const *more)
{
    for (; *more; more++) {
        if (!g_strv_contains(never_pushed, *more) &&
            !g_ptr_array_find_with_equal_func(keys, *more, g_str_equal, NULL))
            g_ptr_array_add(keys, (void *)*more);
    }
}

static char *list_droppable(void)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_null_terminated(0, NULL, TRUE);

    append_new_keys(keys, of_every_type);
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        append_new_keys(keys, profile_types[i].labels);
    return g_strjoinv(", ", (char **)keys->pdata);
}

static const char *find_need(const struct push_labelling *labelling, const char *key)
{
    if (g_str_equal(key, "service") || g_str_equal(key, "service_name"))
        return "Pyroscope files every profile under a service; --label service_name=NAME gives "
               "all the same one";
    if (g_str_equal(key, "instance"))
        return "two hosts' profiles would be taken for copies; --label instance=NAME changes it";
    if (g_str_equal(key, "__name__") || g_str_equal(key, "__delta__"))
        return "it tells Pyroscope what a profile holds";
    return labels_find(labelling->added, key) ? "--label adds it" : NULL;
}

static bool check_droppable(const struct push_labelling *labelling, const char *key, GError **error)
{
    const char *need = find_need(labelling, key);

    if (need) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--push-drop-label: %s cannot be left out: %s", key, need);
        return false;
    }
    if (g_strv_contains(of_every_type, key) || g_strv_contains(never_pushed, key) ||
        profile_types_have_label(key))
        return true;

    g_autofree char *choices = list_droppable();
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "--push-drop-label: unknown label '%s'; the choices are: %s", key, choices);
    return false;
}

// Commas let one environment variable hold several.
static GStrv split_lists(char *const *lists, const char *separators)
{
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();

    for (; lists && *lists; lists++) {
        g_auto(GStrv) items = parse_list(*lists, separators);

        g_strv_builder_addv(all, (const char **)items);
    }
    return g_strv_builder_end(all);
}

struct push_labelling *push_labelling_new(char *const *added, char *const *dropped, GError **error)
{
    g_autoptr(push_labelling_t) labelling = g_new0(struct push_labelling, 1);
    g_auto(GStrv) pairs = split_lists(added, ",");
    g_auto(GStrv) keys = split_lists(dropped, ", ");
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();

    labelling->added = labels_get(NULL, 0);
    for (char **pair = pairs; *pair; pair++) {
        if (!add_label(labelling, *pair, error))
            return NULL;
    }
    // An empty list fails as an unknown label does, with the choices.
    if (dropped && !*keys && !check_droppable(labelling, "", error))
        return NULL;
    for (char **key = keys; *key; key++) {
        if (!check_droppable(labelling, *key, error))
            return NULL;
    }
    g_strv_builder_addv(all, (const char **)keys);
    g_strv_builder_addv(all, (const char **)never_pushed);
    // The series has these, so that a sample's own would only keep equal samples apart.
    for (size_t i = 0; i < labelling->added->count; i++)
        g_strv_builder_add(all, labelling->added->items[i].key);
    labelling->dropped = g_strv_builder_end(all);
    return g_steal_pointer(&labelling);
}

void push_labelling_free(struct push_labelling *labelling)
{
    if (!labelling)
        return;
    labels_unref(labelling->added);
    g_strfreev(labelling->dropped);
    g_free(labelling);
}

const char *push_labelling_service(const struct push_labelling *labelling, const struct labels *own)
{
    const char *fixed = labels_find(labelling->added, "service_name");
    const char *service = fixed ? fixed : labels_find(own, "service");

    return service ? service : NO_SERVICE;
}
