#include "profile/labels.h"

#include <string.h>

#include "base/text.h"
#include "profile/intern.h"

static guint labels_hash(const void *value)
{
    const struct labels *labels = value;
    guint hash = 0;

    for (size_t i = 0; i < labels->count; i++)
        hash = (hash * 31 + g_str_hash(labels->items[i].key)) * 31 +
               g_str_hash(labels->items[i].value);
    return hash;
}

static gboolean labels_equal(const void *left, const void *right)
{
    const struct labels *a = left;
    const struct labels *b = right;

    if (a->count != b->count)
        return FALSE;
    for (size_t i = 0; i < a->count; i++) {
        if (!g_str_equal(a->items[i].key, b->items[i].key) ||
            !g_str_equal(a->items[i].value, b->items[i].value))
            return FALSE;
    }
    return TRUE;
}

// One allocation: the struct, its items, then their strings.
static void *labels_copy(const void *value)
{
    const struct labels *labels = value;
    size_t size = sizeof(*labels) + labels->count * sizeof(struct label);

    for (size_t i = 0; i < labels->count; i++)
        size += strlen(labels->items[i].key) + 1 + strlen(labels->items[i].value) + 1;

    struct labels *copy = intern_alloc(size);
    struct label *items = (struct label *)(copy + 1);
    char *strings = (char *)(items + labels->count);
    for (size_t i = 0; i < labels->count; i++) {
        items[i].key = text_pack(&strings, labels->items[i].key);
        items[i].value = text_pack(&strings, labels->items[i].value);
    }
    *copy = (struct labels){.count = labels->count, .items = items};
    return copy;
}

static struct intern_table sets = {
    .hash = labels_hash,
    .equal = labels_equal,
    .copy = labels_copy,
};

// Keeps `items` sorted. A later item replaces an earlier one with its key. Returns the new count.
static size_t insert_sorted(struct label *items, size_t count, struct label item)
{
    size_t at = 0;

    while (at < count && strcmp(items[at].key, item.key) < 0)
        at++;
    if (at == count || !g_str_equal(items[at].key, item.key)) {
        memmove(items + at + 1, items + at, (count - at) * sizeof(*items));
        count++;
    }
    items[at] = item;
    return count;
}

// `text`, or a valid copy of it that `*copies` then owns.
static const char *valid_text(const char *text, GSList **copies)
{
    char *mended = text_mend_utf8(text);

    if (!mended)
        return text;
    *copies = g_slist_prepend(*copies, mended);
    return mended;
}

const struct labels *labels_get(const struct label *items, size_t count)
{
    g_autofree struct label *sorted = g_new(struct label, count + 1);
    struct labels wanted = {.items = sorted};
    GSList *copies = NULL;

    for (size_t i = 0; i < count; i++) {
        if (!items[i].value || !*items[i].value)
            continue;
        const struct label item = {
            .key = valid_text(items[i].key, &copies),
            .value = valid_text(items[i].value, &copies),
        };
        wanted.count = insert_sorted(sorted, wanted.count, item);
    }

    const struct labels *labels = intern_get(&sets, &wanted);
    g_slist_free_full(copies, g_free);
    return labels;
}

// The base is sorted and valid already.
const struct labels *labels_with(const struct labels *base, const char *key, const char *value)
{
    g_autofree struct label *items = g_new(struct label, base->count + 1);
    struct labels wanted = {.items = items};
    GSList *copies = NULL;

    key = valid_text(key, &copies);
    for (size_t i = 0; i < base->count; i++) {
        if (!g_str_equal(base->items[i].key, key))
            items[wanted.count++] = base->items[i];
    }
    if (value && *value)
        wanted.count =
            insert_sorted(items, wanted.count, (struct label){key, valid_text(value, &copies)});

    const struct labels *labels = !(value && *value) && wanted.count == base->count
                                      ? labels_ref(base)
                                      : intern_get(&sets, &wanted);
    g_slist_free_full(copies, g_free);
    return labels;
}

const struct labels *labels_joined(const struct labels *base, const struct labels *more)
{
    g_autofree struct label *items = g_new(struct label, base->count + more->count + 1);
    size_t count = 0;

    for (; count < base->count; count++)
        items[count] = base->items[count];
    for (size_t i = 0; i < more->count; i++) {
        if (!labels_find(base, more->items[i].key))
            items[count++] = more->items[i];
    }
    return labels_get(items, count);
}

const struct labels *labels_without(const struct labels *base, const char *const *keys)
{
    g_autofree struct label *items = g_new(struct label, base->count + 1);
    size_t count = 0;

    for (size_t i = 0; i < base->count; i++) {
        if (!g_strv_contains(keys, base->items[i].key))
            items[count++] = base->items[i];
    }
    return labels_get(items, count);
}

const struct labels *labels_ref(const struct labels *labels)
{
    return intern_ref(labels);
}

void labels_unref(const struct labels *labels)
{
    intern_unref(&sets, labels);
}

size_t labels_in_use(void)
{
    return intern_count(&sets);
}

const char *labels_find(const struct labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++) {
        if (g_str_equal(labels->items[i].key, key))
            return labels->items[i].value;
    }
    return NULL;
}
