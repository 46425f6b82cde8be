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
    // The last process that ran one of them, and which:
    uint32_t process;
    const struct path *member;
};

struct path {
    struct source_file file;
    struct family *family;
};

struct process_row {
    uint32_t process; // a number from 1, for a pid on one side
    uint32_t row;
};

struct source_files {
    GHashTable *paths;       // by text
    GHashTable *families;    // by text without the release
    GHashTable *by_function; // its path
    bool has_releases;
};

char *source_without_release(const char *path)
{
    static GRegex *release;

    if (g_once_init_enter(&release))
        g_once_init_leave(&release, g_regex_new(RELEASE_PART, G_REGEX_RAW, 0, NULL));

    char *stripped = g_regex_replace_literal(release, path, -1, 0, "\n", 0, NULL);
    return stripped ? stripped : g_strdup(path);
}

static struct path *path_new(struct source_files *files, const char *text)
{
    g_autofree char *key = source_without_release(text);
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

const char *source_path(const struct function *function)
{
    return !*function->file && g_str_has_prefix(function->name, FRAME_REQUIRE "/") ? function->name
                                                                                   : function->file;
}

static void add_paths(struct source_files *files, const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);

    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = nodes[id].frame->function;
        if (g_hash_table_contains(files->by_function, function))
            continue;

        struct path *path = g_hash_table_lookup(files->paths, source_path(function));
        g_hash_table_insert(files->by_function, (void *)function,
                            path ? path : path_new(files, source_path(function)));
    }
}

// `process` is 0 if it is not known. All uses by one process must come together.
static void note_use(struct path *path, enum side side, uint32_t process)
{
    struct family *family = path->family;

    path->file.sides |= side;
    family->file.sides |= side;
    if (!process)
        return;
    family->is_split |= family->process == process && family->member != path;
    family->process = process;
    family->member = path;
}

static enum side side_of(const struct profile_row *row)
{
    return profile_row_is_base(row) ? SIDE_BASE : SIDE_NOW;
}

static int by_process(const void *left, const void *right)
{
    const uint32_t a = ((const struct process_row *)left)->process;
    const uint32_t b = ((const struct process_row *)right)->process;

    return (a > b) - (a < b);
}

// An array of struct process_row.
static GArray *rows_by_process(const struct profile *profile)
{
    g_autoptr(GHashTable) by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) by_labels = g_hash_table_new(NULL, NULL);
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct process_row));

    for (uint32_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        void *process = g_hash_table_lookup(by_labels, row->labels);

        if (!process) {
            const char *pid = labels_find(row->labels, "pid");
            char *key = g_strdup_printf("%d %s", side_of(row), pid ? pid : "");

            process = g_hash_table_lookup(by_text, key);
            process = process ? process : GUINT_TO_POINTER(g_hash_table_size(by_text) + 1);
            g_hash_table_insert(by_text, key, process);
            g_hash_table_insert(by_labels, (void *)row->labels, process);
        }
        g_array_append_vals(rows, &(struct process_row){GPOINTER_TO_UINT(process), i}, 1);
    }
    g_array_sort(rows, by_process);
    return rows;
}

static void note_uses(const struct source_files *files, const struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    g_autoptr(GArray) rows = rows_by_process(profile);
    // The process that last came this way, which has then been all the way to the root.
    g_autofree uint32_t *visitors = g_new0(uint32_t, stack_tree_size(profile_stacks(profile)));

    for (guint i = 0; i < rows->len; i++) {
        const struct process_row *next = &g_array_index(rows, struct process_row, i);
        const struct profile_row *row = profile_row(profile, next->row);
        const uint32_t known = labels_find(row->labels, "pid") ? next->process : 0;
        const enum side side = side_of(row);

        for (uint32_t id = row->stack; id != STACK_EMPTY && visitors[id] != next->process;
             id = nodes[id].parent) {
            visitors[id] = next->process;
            note_use(g_hash_table_lookup(files->by_function, nodes[id].frame->function), side,
                     known);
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

// A new string: the two paths without the end that they share.
static char *describe_move(const char *from, const char *to)
{
    size_t from_size = strlen(from);
    size_t to_size = strlen(to);

    for (; from_size && to_size && from[from_size - 1] == to[to_size - 1]; from_size--)
        to_size--;
    return g_strdup_printf("%.*s\n%.*s", (int)from_size, from, (int)to_size, to);
}

// `moves` has the first file for each.
static void note_move(GHashTable *moves, struct source_file *file)
{
    g_autofree char *move = describe_move(file->path, file->successor->path);
    struct source_file *first = g_hash_table_lookup(moves, move);

    if (first)
        first->moved_with_others = file->moved_with_others = true;
    else
        g_hash_table_insert(moves, g_steal_pointer(&move), file);
}

// Two checkouts can be called anything. So a file that went and one that came are one, if no other
// of either kind ends as they do.
static void find_successors(const struct source_files *files)
{
    g_autoptr(GHashTable) gone = files_only_in(files, SIDE_BASE);
    g_autoptr(GHashTable) come = files_only_in(files, SIDE_NOW);
    g_autoptr(GHashTable) gone_ends = path_ends_new();
    g_autoptr(GHashTable) come_ends = path_ends_new();
    g_autoptr(GHashTable) moves = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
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
        if (file->successor)
            note_move(moves, file);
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
