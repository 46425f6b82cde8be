// The names of objects' classes, by the keys that the kernel gives them.
#pragma once

#include <stdint.h>

#include "ruby/vm.h"

struct class_cache;

struct class_cache *class_cache_new(void);
void class_cache_free(struct class_cache *cache);
// As ruby_class_prefix(), past any singleton class of one object; "" for a class without a name,
// and NULL if it cannot be read. Borrowed until the next call.
const char *class_cache_prefix(struct class_cache *cache, const struct ruby *ruby, uint64_t klass,
                               uint64_t key);
// Takes on a new key without a read, if the hash (walk/entry_class.h) is that of the known name.
void class_cache_renew(struct class_cache *cache, uint64_t klass, uint64_t key, uint32_t name_hash);
