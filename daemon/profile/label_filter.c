#include "profile/label_filter.h"

#include "profile/profile_type.h"

struct label_filter {
    GArray *conditions;
    GPtrArray *alternatives; // of struct labels
};

static void release_labels(void *labels)
{
    labels_unref(labels);
}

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
    filter->alternatives = g_ptr_array_new_with_free_func(release_labels);
    return filter;
}

void label_filter_free(struct label_filter *filter)
{
    if (!filter)
        return;
    g_array_unref(filter->conditions);
    g_ptr_array_unref(filter->alternatives);
    g_free(filter);
}

const struct label_condition *label_filter_find(const struct label_filter *filter, const char *key)
{
    for (guint i = 0; filter && i < filter->conditions->len; i++) {
        if (g_str_equal(label_filter_condition(filter, i)->key, key))
            return label_filter_condition(filter, i);
    }
    return NULL;
}

static GHashTable *values_of(struct label_filter *filter, const char *key)
{
    const struct label_condition *known = label_filter_find(filter, key);

    if (known)
        return known->values;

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

void label_filter_add_alternative(struct label_filter *filter, const struct labels *labels)
{
    g_ptr_array_add(filter->alternatives, (void *)labels_ref(labels));
}

struct label_filter *label_filter_select(const struct label_filter *filter,
                                         bool (*is_wanted)(const char *key))
{
    struct label_filter *copy = label_filter_new();

    for (guint i = 0; filter && i < filter->conditions->len; i++) {
        const struct label_condition *condition = label_filter_condition(filter, i);
        GHashTableIter values;

        g_hash_table_iter_init(&values, condition->values);
        for (void *value;
             is_wanted(condition->key) && g_hash_table_iter_next(&values, &value, NULL);)
            label_filter_add(copy, condition->key, value);
    }
    for (guint i = 0; filter && i < filter->alternatives->len; i++)
        label_filter_add_alternative(copy, filter->alternatives->pdata[i]);
    return copy;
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

static bool has_all(const struct labels *labels, const struct labels *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        if (g_strcmp0(labels_find(labels, wanted->items[i].key), wanted->items[i].value) != 0)
            return false;
    }
    return true;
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
    for (guint i = 0; i < filter->alternatives->len; i++) {
        if (has_all(labels, filter->alternatives->pdata[i]))
            return true;
    }
    return filter->alternatives->len == 0;
}

bool label_filter_matches(const struct label_filter *filter, const struct labels *labels)
{
    return matches(filter, labels, false);
}

bool label_filter_admits(const struct label_filter *filter, const struct labels *process)
{
    return matches(filter, process, true);
}
