#include "profile/gem_names.h"

#include <string.h>

#include "profile/origin.h"

// Of a feature's directories, so many may tell its gem, as in "opentelemetry/instrumentation/pg".
#define MAX_PARTS 3

struct gem_names {
    const struct profile *profile;
    GStringChunk *texts;
    // Gems by what is in the load path: "net/imap" for net/imap.rb, and for net/imap/. Both are
    // NULL until a feature is asked for.
    GHashTable *by_file;
    GHashTable *by_directory; // NULL for one that several share
};

struct gem_names *gem_names_new(const struct profile *profile)
{
    struct gem_names *names = g_new(struct gem_names, 1);

    *names = (struct gem_names){.profile = profile, .texts = g_string_chunk_new(256)};
    return names;
}

void gem_names_free(struct gem_names *names)
{
    if (!names)
        return;
    g_clear_pointer(&names->by_file, g_hash_table_unref);
    g_clear_pointer(&names->by_directory, g_hash_table_unref);
    g_string_chunk_free(names->texts);
    g_free(names);
}

static const char *name_by_file(struct gem_names *names, const struct function *function)
{
    static const char *const others[] = {
        [ORIGIN_APP] = "(app)",       [ORIGIN_RUBY] = "(ruby)",
        [ORIGIN_GC] = FRAME_GC,       [ORIGIN_NATIVE] = "(native code)",
        [ORIGIN_KERNEL] = "(kernel)", [ORIGIN_NONE] = FRAME_UNKNOWN,
    };
    g_autofree char *gem = origin_gem(function);

    return gem ? g_string_chunk_insert_const(names->texts, gem) : others[origin_of(function)];
}

// The first parts of "net/imap/errors.rb", without any extension. NULL if it has fewer.
static const char *start_of(struct gem_names *names, const char *feature, int parts)
{
    size_t size = strcspn(feature, "/.");

    for (; parts > 1; parts--) {
        if (feature[size] != '/')
            return NULL;
        size += 1 + strcspn(feature + size + 1, "/.");
    }

    g_autofree char *start = g_strndup(feature, size);
    return g_string_chunk_insert_const(names->texts, start);
}

// The part of a path after the directory that would be in the load path, or NULL.
static const char *feature_in(const char *path)
{
    const char *library = g_strrstr(path, "/lib/");
    const char *feature = library ? library + strlen("/lib/") : NULL;

    if (feature && g_str_has_prefix(feature, "concurrent-ruby/")) // as its gemspec says
        return feature + strlen("concurrent-ruby/");
    if (feature && g_str_has_prefix(feature, "ruby/")) {
        feature = strchr(feature + strlen("ruby/"), '/');
        return feature ? feature + 1 : NULL;
    }
    return feature;
}

static void index_file(struct gem_names *names, const char *feature, const char *gem)
{
    const char *start;

    for (int parts = 1; parts <= MAX_PARTS && (start = start_of(names, feature, parts)); parts++) {
        void *owner = NULL;

        if (feature[strlen(start)] != '/')
            g_hash_table_insert(names->by_file, (void *)start, (void *)gem);
        else if (!g_hash_table_lookup_extended(names->by_directory, start, NULL, &owner))
            g_hash_table_insert(names->by_directory, (void *)start, (void *)gem);
        else if (owner != gem)
            g_hash_table_insert(names->by_directory, (void *)start, NULL);
    }
}

static void index_files(struct gem_names *names)
{
    const struct stack_tree *stacks = profile_stacks(names->profile);
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

    names->by_file = g_hash_table_new(NULL, NULL);
    names->by_directory = g_hash_table_new(NULL, NULL);
    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = stack_tree_nodes(stacks)[id].frame->function;

        if (g_hash_table_add(met, (void *)function) && feature_in(function->file))
            index_file(names, feature_in(function->file), name_by_file(names, function));
    }
}

// A feature is as the program wrote it, which is mostly not a whole path. A library's other files
// then show whose it is. One that required nothing shows in no stack, and goes by its own name.
static const char *name_by_feature(struct gem_names *names, const char *feature)
{
    if (*feature == '/' || *feature == '.')
        return name_by_file(names, &(struct function){.name = "", .file = feature});
    if (!names->by_file)
        index_files(names);
    // Gems add files to each other's directories, so the longest match has it.
    for (int parts = MAX_PARTS; parts > 0; parts--) {
        const char *start = start_of(names, feature, parts);
        const char *gem = g_hash_table_lookup(names->by_file, start);

        if (gem || (gem = g_hash_table_lookup(names->by_directory, start)))
            return gem;
    }
    return start_of(names, feature, 1);
}

const char *gem_names_find(struct gem_names *names, const struct function *function)
{
    g_autofree char *feature = origin_feature(function);

    return feature ? name_by_feature(names, feature) : name_by_file(names, function);
}
