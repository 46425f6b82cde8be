#include "profile/gem_names.h"

#include <string.h>

#include "profile/origin.h"

struct gem_names {
    const struct profile *profile;
    GStringChunk *texts;
    GHashTable *by_entry; // NULL until a feature is asked for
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
    g_clear_pointer(&names->by_entry, g_hash_table_unref);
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

// What "active_record/base" and "active_record.rb" are found under in the load path.
static const char *entry_of(struct gem_names *names, const char *feature)
{
    g_autofree char *entry = g_strndup(feature, strcspn(feature, "/."));

    return g_string_chunk_insert_const(names->texts, entry);
}

// The part of a path after the directory that would be in the load path, or NULL.
static const char *feature_in(const char *path)
{
    const char *library = g_strrstr(path, "/lib/");
    const char *feature = library ? library + strlen("/lib/") : NULL;

    if (feature && g_str_has_prefix(feature, "ruby/")) {
        feature = strchr(feature + strlen("ruby/"), '/');
        return feature ? feature + 1 : NULL;
    }
    return feature;
}

// Gems add files under each other's entries, so the one with the entry's own file has it.
static void index_entries(struct gem_names *names)
{
    const struct stack_tree *stacks = profile_stacks(names->profile);
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

    names->by_entry = g_hash_table_new(NULL, NULL);
    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = stack_tree_nodes(stacks)[id].frame->function;
        const char *feature =
            g_hash_table_add(met, (void *)function) ? feature_in(function->file) : NULL;
        const char *entry = feature ? entry_of(names, feature) : NULL;

        if (entry && (!strchr(feature, '/') || !g_hash_table_contains(names->by_entry, entry)))
            g_hash_table_insert(names->by_entry, (void *)entry,
                                (void *)name_by_file(names, function));
    }
}

// A feature is as the program wrote it, which is mostly not a whole path. A library's other files
// then show whose it is. One that required nothing shows in no stack, and goes by its own name.
static const char *name_by_feature(struct gem_names *names, const char *feature)
{
    if (*feature == '/' || *feature == '.')
        return name_by_file(names, &(struct function){.name = "", .file = feature});
    if (!names->by_entry)
        index_entries(names);

    const char *entry = entry_of(names, feature);
    const char *known = g_hash_table_lookup(names->by_entry, entry);
    return known ? known : entry;
}

const char *gem_names_find(struct gem_names *names, const struct function *function)
{
    g_autofree char *feature = origin_feature(function);

    return feature ? name_by_feature(names, feature) : name_by_file(names, function);
}
