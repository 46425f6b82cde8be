#include "profile/coverage.h"

#include <stdarg.h>
#include <string.h>

#include "profile/source_files.h"

#define MAX_NOTES 50
// Matching a group takes the square of its size.
#define MAX_GROUP 256

// How alike an old method and a new one of its group are, from the best.
enum likeness {
    SAME_PLACE,
    SAME_FILE,
    MOVED_FILE_SAME_LINE,
    MOVED_FILE,
    LIKENESS_COUNT,
};

struct joining {
    struct coverage *coverage;
    const struct coverage *other;
    enum coverage_kinship kinship;
    GHashTable *files;   // a set of the other's
    GHashTable *moves;   // from an old path to the new one
    GHashTable *matched; // a set of our methods
    bool has_news;
};

static void method_free(void *item)
{
    struct covered_method *method = item;

    g_ref_string_release((char *)method->name);
    g_ref_string_release((char *)method->file);
    g_free(method);
}

struct coverage *coverage_new(uint32_t limit)
{
    struct coverage *coverage = g_new(struct coverage, 1);

    *coverage = (struct coverage){
        .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                        (GDestroyNotify)g_ptr_array_unref),
        .limit = limit,
        .notes = g_ptr_array_new_with_free_func(g_free),
    };
    return coverage;
}

void coverage_free(struct coverage *coverage)
{
    if (!coverage)
        return;
    g_hash_table_unref(coverage->groups);
    g_ptr_array_unref(coverage->notes);
    g_free(coverage);
}

void coverage_add_note(struct coverage *coverage, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (coverage->notes->len < MAX_NOTES &&
        !g_ptr_array_find_with_equal_func(coverage->notes, note, g_str_equal, NULL))
        g_ptr_array_add(coverage->notes, g_utf8_make_valid(note, -1));
}

static char *key_of(const struct covered_method *method)
{
    const char *slash = strrchr(method->file, '/');

    return g_strconcat(method->name, "\n", slash ? slash + 1 : method->file, NULL);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

// NULL if there is no room.
static struct covered_method *add_new(struct coverage *coverage, const char *key,
                                      const struct covered_method *method)
{
    GPtrArray *group = g_hash_table_lookup(coverage->groups, key);

    if (coverage->count >= coverage->limit || (group && group->len >= MAX_GROUP)) {
        coverage->is_full = true;
        return NULL;
    }
    if (!group) {
        group = g_ptr_array_new_with_free_func(method_free);
        g_hash_table_insert(coverage->groups, g_strdup(key), group);
    }

    struct covered_method *copy = g_memdup2(method, sizeof(*method));
    copy->name = g_ref_string_new(method->name);
    copy->file = g_ref_string_new_intern(method->file);
    g_ptr_array_add(group, copy);
    coverage->count++;
    return copy;
}

static void move_to(struct covered_method *method, const char *file)
{
    char *old = (char *)method->file;

    method->file = g_ref_string_new_intern(file);
    g_ref_string_release(old);
}

// The later account has its place. Returns whether more than times changed.
static bool absorb(struct covered_method *method, const struct covered_method *other)
{
    const struct covered_method before = *method;

    method->sign = MAX(method->sign, other->sign);
    method->since = earlier(method->since, other->since);
    if (other->defined >= method->defined) {
        move_to(method, other->file);
        method->line = other->line;
        method->defined = other->defined;
        method->is_gone = other->is_gone;
    }
    return method->sign != before.sign || method->file != before.file ||
           method->line != before.line || method->is_gone != before.is_gone;
}

void coverage_add(struct coverage *coverage, const struct covered_method *method)
{
    g_autofree char *key = key_of(method);
    const GPtrArray *group = g_hash_table_lookup(coverage->groups, key);

    for (guint i = 0; group && i < group->len; i++) {
        struct covered_method *known = group->pdata[i];

        if (known->line == method->line && g_str_equal(known->file, method->file)) {
            absorb(known, method);
            return;
        }
    }
    add_new(coverage, key, method);
}

static bool is_alike(const struct joining *joining, const struct covered_method *old,
                     const struct covered_method *new, enum likeness likeness)
{
    if ((likeness == SAME_PLACE || likeness == MOVED_FILE_SAME_LINE) && old->line != new->line)
        return false;
    if (likeness <= SAME_FILE)
        return old->file == new->file;
    // A file that is still there has not moved.
    if (g_hash_table_contains(joining->files, old->file))
        return false;
    if (joining->kinship != KIN_MAYBE)
        return true;

    g_autofree char *a = source_without_release(old->file);
    g_autofree char *b = source_without_release(new->file);
    return g_str_equal(a, b);
}

// Of several, the nearest by line, so that namesakes keep their order.
static struct covered_method *find_like(const struct joining *joining, const GPtrArray *group,
                                        const struct covered_method *new, enum likeness likeness)
{
    struct covered_method *best = NULL;

    for (guint i = 0; group && i < group->len; i++) {
        struct covered_method *old = group->pdata[i];

        if (!g_hash_table_contains(joining->matched, old) &&
            is_alike(joining, old, new, likeness) &&
            (!best || ABS((int64_t)old->line - new->line) < ABS((int64_t)best->line - new->line)))
            best = old;
    }
    return best;
}

static void join_group(struct joining *joining, const char *key, const GPtrArray *others)
{
    const GPtrArray *group = g_hash_table_lookup(joining->coverage->groups, key);
    bool is_placed[MAX_GROUP] = {0};

    for (enum likeness likeness = 0; likeness <= LIKENESS_COUNT; likeness++) {
        for (guint i = 0; i < others->len; i++) {
            const struct covered_method *new = others->pdata[i];
            struct covered_method *own = is_placed[i] ? NULL
                                         : likeness < LIKENESS_COUNT
                                             ? find_like(joining, group, new, likeness)
                                             : add_new(joining->coverage, key, new);

            if (!own)
                continue;
            if (own->file != new->file &&new->defined >= own->defined)
                g_hash_table_insert(joining->moves, g_strdup(own->file), (void *)new->file);
            joining->has_news |= absorb(own, new) || likeness == LIKENESS_COUNT;
            g_hash_table_add(joining->matched, own);
            is_placed[i] = true;
        }
    }
}

// A method that is defined on first use comes back with its sign, so none is deleted here.
static void note_absences(struct joining *joining)
{
    g_autoptr(GPtrArray) methods = coverage_list(joining->coverage, true);

    for (guint i = 0; i < methods->len; i++) {
        struct covered_method *method = methods->pdata[i];
        const char *moved = g_hash_table_lookup(joining->moves, method->file);

        if (g_hash_table_contains(joining->matched, method))
            continue;
        if (moved)
            move_to(method, moved);
        if (joining->kinship == KIN_NEW_READING && !method->is_gone &&
            method->defined < joining->other->since &&
            g_hash_table_contains(joining->files, method->file))
            joining->has_news = method->is_gone = true;
    }
}

bool coverage_join(struct coverage *coverage, const struct coverage *other,
                   enum coverage_kinship kinship)
{
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) moves = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) matched = g_hash_table_new(NULL, NULL);
    struct joining joining = {coverage, other, kinship, files, moves, matched, false};
    GHashTableIter groups;
    void *key;
    void *group;

    for (g_hash_table_iter_init(&groups, other->groups);
         g_hash_table_iter_next(&groups, NULL, &group);) {
        for (guint i = 0; i < ((const GPtrArray *)group)->len; i++) {
            const struct covered_method *method = ((const GPtrArray *)group)->pdata[i];

            if (!method->is_gone)
                g_hash_table_add(files, (void *)method->file);
        }
    }
    for (g_hash_table_iter_init(&groups, other->groups);
         g_hash_table_iter_next(&groups, &key, &group);)
        join_group(&joining, key, group);
    note_absences(&joining);
    coverage->is_full |= other->is_full;
    coverage->since = earlier(coverage->since, other->since);
    coverage->until = MAX(coverage->until, other->until);
    coverage->read_seconds += other->read_seconds;
    coverage->unread_seconds += other->unread_seconds;
    return joining.has_news;
}

// Of namesakes, the last that begins at or before the line.
bool coverage_mark_sampled(struct coverage *coverage, const struct covered_method *method,
                           bool is_block)
{
    g_autofree char *key = key_of(method);
    const GPtrArray *group = g_hash_table_lookup(coverage->groups, key);
    struct covered_method *found = group && group->len == 1 ? group->pdata[0] : NULL;

    for (guint i = 0; group && group->len > 1 && i < group->len; i++) {
        struct covered_method *known = group->pdata[i];

        if (g_str_equal(known->file, method->file) && known->line <= method->line &&
            (!found || known->line > found->line))
            found = known;
    }
    if (!found && (is_block || !add_new(coverage, key, method)))
        return false;
    coverage->since = earlier(coverage->since, method->since);
    coverage->until = MAX(coverage->until, method->defined);
    if (!found)
        return true;

    const bool is_news = found->sign != SIGN_RAN || found->is_gone;
    found->sign = SIGN_RAN;
    found->is_gone = false;
    found->defined = MAX(found->defined, method->defined);
    return is_news;
}

void coverage_forget_unran_before(struct coverage *coverage, int64_t defined)
{
    GHashTableIter groups;

    g_hash_table_iter_init(&groups, coverage->groups);
    for (void *item; g_hash_table_iter_next(&groups, NULL, &item);) {
        GPtrArray *group = item;

        for (guint i = group->len; i-- > 0;) {
            const struct covered_method *method = group->pdata[i];

            if (method->defined < defined && (method->sign != SIGN_RAN || method->is_gone)) {
                g_ptr_array_remove_index(group, i);
                coverage->count--;
            }
        }
        if (!group->len)
            g_hash_table_iter_remove(&groups);
    }
}

static int by_place(const void *left, const void *right)
{
    const struct covered_method *a = *(const struct covered_method *const *)left;
    const struct covered_method *b = *(const struct covered_method *const *)right;
    const int order =
        a->file == b->file ? (a->line > b->line) - (a->line < b->line) : strcmp(a->file, b->file);

    return order ? order : strcmp(a->name, b->name);
}

GPtrArray *coverage_list(const struct coverage *coverage, bool has_gone)
{
    GPtrArray *methods = g_ptr_array_sized_new(coverage->count);
    GHashTableIter groups;

    g_hash_table_iter_init(&groups, coverage->groups);
    for (void *item; g_hash_table_iter_next(&groups, NULL, &item);) {
        const GPtrArray *group = item;

        for (guint i = 0; i < group->len; i++) {
            if (has_gone || !((const struct covered_method *)group->pdata[i])->is_gone)
                g_ptr_array_add(methods, group->pdata[i]);
        }
    }
    g_ptr_array_sort(methods, by_place);
    return methods;
}
