// Turning a target's text, in any of Ruby's encodings, into UTF-8.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ruby/vm.h"

// `encoding` is Ruby's index for it. Bytes that cannot be converted, and NUL, become `\xNN`.
char *ruby_text_to_utf8(const struct ruby *ruby, const char *bytes, size_t size, uint32_t encoding);
