// Reads a real Ruby, with some of its words changed on their way to the reader. A heap is too large
// to keep recordings of, so the Ruby is started here: TEST_RUBY, or `ruby`.
#pragma once

#include "ruby/vm.h"

typedef void live_reader_fn(const struct ruby *ruby, uint8_t way);

// Stops the fixture once it has printed something, and notes which words the reader reads. The
// fixture's arguments may be NULL.
void live_ruby_start(const char *fixture, const char *first, const char *second,
                     live_reader_fn *take);
// The input's first byte is the way to read it, and the rest are the changes.
void live_ruby_read(const uint8_t *data, size_t size, live_reader_fn *take);
