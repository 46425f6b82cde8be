#include "ruby/class_cache.h"

#include <string.h>

#include "base/clock.h"
#include "bpf/walk/entry_class.h"
#include "process/shortage.h"
#include "ruby/class.h"
#include "ruby/object.h"

#define MAX_CLASSES 1024
// An object that was extended has a singleton class, and then its modules, before its class.
#define MAX_EXTENSIONS 64
// A failure may pass, as when the class was being moved. It stands for this many times its cost.
#define REST_PER_COST 1000

// Only a class's latest key is kept, since eras recur.
struct known_class {
    uint64_t key;
    int64_t retry_ns;
    char *prefix; // NULL if it has no readable name, which can take many reads to find
};

struct class_cache {
    GHashTable *by_address;
};

static void known_class_free(void *data)
{
    struct known_class *known = data;

    g_free(known->prefix);
    g_free(known);
}

struct class_cache *class_cache_new(void)
{
    struct class_cache *cache = g_new(struct class_cache, 1);

    cache->by_address = g_hash_table_new_full(NULL, NULL, NULL, known_class_free);
    return cache;
}

void class_cache_free(struct class_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_address);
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
    struct known_class *known = g_hash_table_lookup(cache->by_address, GSIZE_TO_POINTER(klass));

    if (known && known->key == key && (known->prefix || clock_now_ns() < known->retry_ns))
        return known->prefix;

    const int64_t began_ns = clock_now_ns();
    const unsigned mark = shortage_mark();
    char *prefix = read_prefix(ruby, klass);
    if (shortage_since(mark)) {
        g_free(prefix);
        return NULL;
    }
    if (!known && g_hash_table_size(cache->by_address) >= MAX_CLASSES)
        g_hash_table_remove_all(cache->by_address);

    const int64_t now_ns = clock_now_ns();
    known = g_new(struct known_class, 1);
    *known = (struct known_class){
        .key = key, .prefix = prefix, .retry_ns = now_ns + REST_PER_COST * (now_ns - began_ns)};
    g_hash_table_insert(cache->by_address, GSIZE_TO_POINTER(klass), known);
    return prefix;
}

static uint32_t hash_name(const char *name, size_t length)
{
    __u64 tail[CLASS_NAME_TAIL_WORDS] = {0};
    const size_t size = MIN(length, sizeof(tail));

    memcpy(tail, name + length - size, size);
    return entry_class_hash_tail(tail, length);
}

void class_cache_renew(struct class_cache *cache, uint64_t klass, uint64_t key, uint32_t name_hash)
{
    struct known_class *known = g_hash_table_lookup(cache->by_address, GSIZE_TO_POINTER(klass));

    if (known && known->key != key && known->prefix && g_str_has_suffix(known->prefix, "#") &&
        hash_name(known->prefix, strlen(known->prefix) - 1) == name_hash)
        known->key = key;
}
