// How much memory an object takes.
#pragma once

#include <stdint.h>

#include "bpf/walk/object.h"
#include "ruby/vm.h"

// Its slot and, as ObjectSpace.memsize_of counts it, what a string, an array or a hash has from
// malloc; before Ruby 3.2 also a plain object's. A part that makes no sense is left out. It reads
// the process only for a large hash.
uint64_t ruby_object_size(const struct ruby *ruby, const struct ruby_object *object,
                          uint32_t slot_size);
