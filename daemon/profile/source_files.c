#include "profile/source_files.h"

#include <string.h>

#include "profile/path_ends.h"

// In the name of a directory, what changes with each release: all of it under `releases`, a
// version, a timestamp or a revision.
#define RELEASE_PART                                                                               \
    "(?:(?<=/releases/|^releases/)[^/"                                                             \
    "]+|\\d+(?:\\.\\d+)+(?:\\.[a-z]+\\d*)?|\\d{4}-\\d\\d-\\d\\d[-\\dT:_]*|"                        \
    "\\d{8}[-\\dT_]*|(?<![[:alnum:]])(?=[a-f]*\\d)[\\da-f]{7,}(?![[:alnum:]]))(?=[^/]*/)"

enum side {
    SIDE_NOW = 1,
    SIDE_BASE = 2,
};

// The paths that differ only in their release.
struct family {
    struct source_file file;
    uint32_t path_count;
    bool is_split; // one process ran two of them, so they are not releases after all
};

struct path {
    struct source_file file;
    struct family *family;
};

struct source_files {
    GHashTable *paths;       // by text
    GHashTable *families;    // by text without the release
    GHashTable *by_function; // its path
    bool has_releases;
};

static struct path *path_new(struct source_files *files, const GRegex *release, const char *text)
{
    g_autofree char *stripped = g_regex_replace_literal(release, text, -1, 0, "\n", 0, NULL);
    const char *key = stripped ? stripped : text;
    struct family *family = g_hash_table_lookup(files->families, key);
    struct path *path = g_new(struct path, 1);

    if (!family) {
        family = g_new0(struct family, 1);
        family->file.path = text;
        g_hash_table_insert(files->families, g_strdup(key), family);
    }
    files->has_releases |= ++family->path_count > 1;
    *path = (struct path){.file.path = text, .family = family};
    g_hash_table_insert(files->paths, (void *)text, path);
    return path;
}

static void add_paths(struct source_files *files, const struct stack_tree *stacks)
{
    g_autoptr(GRegex) release = g_regex_new(RELEASE_PART, G_REGEX_RAW, 0, NULL);
    const struct stack_node *nodes = stack_tree_nodes(stacks);

    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = nodes[id].frame->function;
        if (g_hash_table_contains(files->by_function, function))
            continue;

        struct path *path = g_hash_table_lookup(files->paths, function->file);
        g_hash_table_insert(files->by_function, (void *)function,
                            path ? path : path_new(files, release, function->file));
    }
}

// `members` has the path that a process was first seen to run, by family; NULL if it is not known.
static void note_use(struct path *path, enum side side, GHashTable *members)
{
    struct family *family = path->family;

    path->file.sides |= side;
    family->file.sides |= side;
    if (!members || family->path_count == 1)
        return;

    const struct path *earlier = g_hash_table_lookup(members, family);
    if (earlier)
        family->is_split |= earlier != path;
    else
        g_hash_table_insert(members, family, path);
}

static void note_uses(const struct source_files *files, const struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    g_autoptr(GHashTable) processes =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    // The process that last came this way, which has then been all the way to the root.
    g_autofree const void **visitors =
        g_new0(const void *, stack_tree_size(profile_stacks(profile)));

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const enum side side = profile_row_is_base(row) ? SIDE_BASE : SIDE_NOW;
        const char *pid = labels_find(row->labels, "pid");
        g_autofree char *key = g_strdup_printf("%d %s", side, pid ? pid : "");
        GHashTable *members = g_hash_table_lookup(processes, key);

        if (!members) {
            members = g_hash_table_new(NULL, NULL);
            g_hash_table_insert(processes, g_steal_pointer(&key), members);
        }
        for (uint32_t id = row->stack; id != STACK_EMPTY && visitors[id] != members;
             id = nodes[id].parent) {
            visitors[id] = members;
            note_use(g_hash_table_lookup(files->by_function, nodes[id].frame->function), side,
                     pid ? members : NULL);
        }
    }
}

static struct source_file *file_of(struct path *path)
{
    return path->family->is_split ? &path->file : &path->family->file;
}

// The files that only this side has, by path.
static GHashTable *files_only_in(const struct source_files *files, enum side side)
{
    GHashTable *found = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter paths;

    g_hash_table_iter_init(&paths, files->paths);
    for (void *path; g_hash_table_iter_next(&paths, NULL, &path);) {
        struct source_file *file = file_of(path);
        if (file->sides == side)
            g_hash_table_insert(found, (void *)file->path, file);
    }
    return found;
}

// Two checkouts can be called anything. So a file that went and one that came are one, if no other
// of either kind ends as they do.
static void find_successors(const struct source_files *files)
{
    g_autoptr(GHashTable) gone = files_only_in(files, SIDE_BASE);
    g_autoptr(GHashTable) come = files_only_in(files, SIDE_NOW);
    g_autoptr(GHashTable) gone_ends = path_ends_new();
    g_autoptr(GHashTable) come_ends = path_ends_new();
    GHashTableIter each;

    g_hash_table_iter_init(&each, come);
    for (void *path; g_hash_table_iter_next(&each, &path, NULL);)
        path_ends_add(come_ends, path);
    g_hash_table_iter_init(&each, gone);
    for (void *path; g_hash_table_iter_next(&each, &path, NULL);)
        path_ends_add(gone_ends, path);

    g_hash_table_iter_init(&each, gone);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct source_file *file = value;
        const char *end = path_ends_shortest(gone_ends, file->path, 1);
        const char *match = path_ends_owner(come_ends, end);

        while (!match && g_hash_table_contains(come_ends, end) &&
               (end = path_end_before(file->path, end)))
            match = path_ends_owner(come_ends, end);
        file->successor = match ? g_hash_table_lookup(come, match) : NULL;
    }
}

struct source_files *source_files_new(const struct profile *profile)
{
    struct source_files *files = g_new(struct source_files, 1);

    *files = (struct source_files){
        .paths = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .by_function = g_hash_table_new(NULL, NULL),
    };
    add_paths(files, profile_stacks(profile));
    if (files->has_releases || profile_is_comparison(profile))
        note_uses(files, profile);
    if (profile_is_comparison(profile))
        find_successors(files);
    return files;
}

void source_files_free(struct source_files *files)
{
    g_hash_table_unref(files->by_function);
    g_hash_table_unref(files->families);
    g_hash_table_unref(files->paths);
    g_free(files);
}

const struct source_file *source_files_find(const struct source_files *files,
                                            const struct function *function)
{
    return file_of(g_hash_table_lookup(files->by_function, function));
}
