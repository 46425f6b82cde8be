#include "profile/label_filter.h"

#include "profile/profile_type.h"

struct label_filter {
    GArray *conditions;
};

static void condition_clear(void *data)
{
    struct label_condition *condition = data;

    g_free(condition->key);
    g_hash_table_unref(condition->values);
}

struct label_filter *label_filter_new(void)
{
    struct label_filter *filter = g_new(struct label_filter, 1);

    filter->conditions = g_array_new(FALSE, FALSE, sizeof(struct label_condition));
    g_array_set_clear_func(filter->conditions, condition_clear);
    return filter;
}

void label_filter_free(struct label_filter *filter)
{
    if (!filter)
        return;
    g_array_unref(filter->conditions);
    g_free(filter);
}

static GHashTable *values_of(struct label_filter *filter, const char *key)
{
    for (guint i = 0; i < filter->conditions->len; i++) {
        const struct label_condition *condition =
            &g_array_index(filter->conditions, struct label_condition, i);
        if (g_str_equal(condition->key, key))
            return condition->values;
    }

    const struct label_condition added = {
        .key = g_strdup(key),
        .values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_array_append_val(filter->conditions, added);
    return added.values;
}

void label_filter_add(struct label_filter *filter, const char *key, const char *value)
{
    g_hash_table_add(values_of(filter, key), g_strdup(value));
}

size_t label_filter_count(const struct label_filter *filter)
{
    return filter->conditions->len;
}

const struct label_condition *label_filter_condition(const struct label_filter *filter,
                                                     size_t index)
{
    return &g_array_index(filter->conditions, struct label_condition, index);
}

static bool matches(const struct label_filter *filter, const struct labels *labels,
                    bool is_of_process)
{
    for (guint i = 0; i < filter->conditions->len; i++) {
        const struct label_condition *condition =
            &g_array_index(filter->conditions, struct label_condition, i);
        const char *value = labels_find(labels, condition->key);
        if (value ? !g_hash_table_contains(condition->values, value)
                  : !is_of_process || !profile_types_have_label(condition->key))
            return false;
    }
    return true;
}

bool label_filter_matches(const struct label_filter *filter, const struct labels *labels)
{
    return matches(filter, labels, false);
}

bool label_filter_admits(const struct label_filter *filter, const struct labels *process)
{
    return matches(filter, process, true);
}
