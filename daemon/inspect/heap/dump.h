// `ObjectSpace.dump_all`'s lines, for the tools that read those: addresses, types, classes, sizes
// and references. It has no text or number of the program's, but for the names of its classes.
#pragma once

#include "base/sink.h"
#include "ruby/vm.h"

struct heap_dump;

struct heap_dump *heap_dump_take(const struct ruby *ruby, GError **error);
void heap_dump_free(struct heap_dump *dump);
// It reads nothing more of the process.
void heap_dump_write(const struct heap_dump *dump, struct sink *sink);

typedef struct heap_dump heap_dump_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(heap_dump_t, heap_dump_free)
