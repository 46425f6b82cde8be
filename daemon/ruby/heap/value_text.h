// A value as a short text, much as `inspect` would give it. No method of the program is involved.
//
// This is the program's data. It may go to whoever could read that memory and has asked for it, and
// never to HTTP, history or push.
#pragma once

#include "ruby/heap/values.h"

// In bytes, before "..." marks the cut.
#define VALUE_TEXT_MAX_STRING 2000
#define VALUE_TEXT_MAX_OTHER  500

// A new string: one line of valid UTF-8, which cannot steer a terminal.
char *value_text(struct ruby_values *values, uint64_t value);
