#include "profile/filter_miss.h"

#include <string.h>

#define MAX_KEPT_VALUES 1000
#define MAX_LIST_SIZE   1500

struct filter_miss {
    const struct label_filter *filter;
    GPtrArray *values; // for each of its conditions, a set of those seen
    bool has_match;
};

struct filter_miss *filter_miss_new(const struct label_filter *filter)
{
    struct filter_miss *miss = g_new(struct filter_miss, 1);

    *miss = (struct filter_miss){
        .filter = filter,
        .values = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref),
        .has_match = label_filter_count(filter) == 0,
    };
    for (size_t i = 0; i < label_filter_count(filter); i++)
        g_ptr_array_add(miss->values, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
    return miss;
}

void filter_miss_free(struct filter_miss *miss)
{
    g_ptr_array_unref(miss->values);
    g_free(miss);
}

void filter_miss_add(struct filter_miss *miss, const struct labels *labels)
{
    miss->has_match = miss->has_match || label_filter_matches(miss->filter, labels);
    for (guint i = 0; !miss->has_match && i < miss->values->len; i++) {
        const char *value = labels_find(labels, label_filter_condition(miss->filter, i)->key);
        GHashTable *seen = miss->values->pdata[i];

        if (value && g_hash_table_size(seen) < MAX_KEPT_VALUES &&
            !g_hash_table_contains(seen, value))
            g_hash_table_add(seen, g_strdup(value));
    }
}

void filter_miss_add_profile(struct filter_miss *miss, const struct profile *profile)
{
    for (size_t i = 0; i < profile_row_count(profile); i++)
        filter_miss_add(miss, profile_row(profile, i)->labels);
}

// 2 if it is a wanted value and then '#', 1 if it only starts with one.
static int nearness(const char *value, GHashTable *wanted)
{
    GHashTableIter each;
    int best = 0;

    g_hash_table_iter_init(&each, wanted);
    for (void *start; g_hash_table_iter_next(&each, &start, NULL);) {
        if (g_str_has_prefix(value, start))
            best = MAX(best, value[strlen(start)] == '#' ? 2 : 1);
    }
    return best;
}

static int nearest_first(const void *left, const void *right, void *wanted)
{
    const int order = nearness(right, wanted) - nearness(left, wanted);

    return order ? order : strcmp(left, right);
}

static GList *sorted(GHashTable *set, GHashTable *wanted)
{
    return g_list_sort_with_data(g_hash_table_get_keys(set), nearest_first, wanted);
}

static void append_list(GString *text, const GList *values, const char *separator)
{
    const size_t limit = text->len + MAX_LIST_SIZE;

    for (; values && text->len + strlen(values->data) < limit; values = values->next)
        g_string_append_printf(text, "%s%s", (const char *)values->data,
                               values->next ? separator : "");
    if (values)
        g_string_append(text, "...");
}

char *filter_miss_explain(const struct filter_miss *miss)
{
    if (miss->has_match)
        return NULL;

    GString *text = g_string_new("no sample matches");
    g_autoptr(GString) instead = g_string_new(NULL);
    for (guint i = 0; i < miss->values->len; i++) {
        const struct label_condition *condition = label_filter_condition(miss->filter, i);
        g_autoptr(GList) wanted = sorted(condition->values, condition->values);
        g_autoptr(GList) seen = sorted(miss->values->pdata[i], condition->values);

        g_string_append_printf(text, "%s %s=", i ? " and" : "", condition->key);
        append_list(text, wanted, " or ");
        g_string_append_printf(instead, seen ? "; the values of %s are: " : "; none has any %s",
                               condition->key);
        append_list(instead, seen, ", ");
        if (seen && nearness(seen->data, condition->values) == 2)
            g_string_append(instead, " (in a URL, write # as %23)");
    }
    return g_string_free(g_string_append(text, instead->str), FALSE);
}
