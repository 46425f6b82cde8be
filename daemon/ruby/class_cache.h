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
