#include "ruby/class_cache.h"

#include "ruby/class.h"
#include "ruby/object.h"

#define MAX_CLASSES 1024
// An object that was extended has a singleton class, and then its modules, before its class.
#define MAX_EXTENSIONS 64

struct class_cache {
    GHashTable *prefixes;
};

struct class_cache *class_cache_new(void)
{
    struct class_cache *cache = g_new(struct class_cache, 1);

    cache->prefixes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return cache;
}

void class_cache_free(struct class_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->prefixes);
    g_free(cache);
}

static char *read_prefix(const struct ruby *ruby, uint64_t klass)
{
    enum class_naming naming = CLASS_OF_OBJECT;
    char *prefix = NULL;

    for (int i = 0; klass && i < MAX_EXTENSIONS; i++, klass = ruby_class_super(ruby, klass)) {
        if (!ruby_is(ruby, klass, RUBY_T_ICLASS))
            naming = ruby_class_prefix(ruby, klass, &prefix);
        if (naming != CLASS_OF_OBJECT)
            break;
    }
    return naming == CLASS_ANONYMOUS ? g_strdup("") : prefix;
}

const char *class_cache_prefix(struct class_cache *cache, const struct ruby *ruby, uint64_t klass,
                               uint64_t key)
{
    char *prefix = g_hash_table_lookup(cache->prefixes, GSIZE_TO_POINTER(key));

    if (prefix)
        return prefix;
    if (g_hash_table_size(cache->prefixes) >= MAX_CLASSES)
        g_hash_table_remove_all(cache->prefixes);
    prefix = read_prefix(ruby, klass);
    if (prefix)
        g_hash_table_insert(cache->prefixes, GSIZE_TO_POINTER(key), prefix);
    return prefix;
}
