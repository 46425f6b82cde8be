// Turning a target's text, in any of Ruby's encodings, into UTF-8.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/records.h"
#include "ruby/vm.h"

// `encoding` is Ruby's index for it. Bytes that cannot be converted, and NUL, become `\xNN`.
// With `is_cut`, a partial character at the end is dropped.
char *ruby_text_to_utf8(const struct ruby *ruby, const char *bytes, size_t size, uint32_t encoding,
                        bool is_cut);
// Likewise, but `append` adds each run of converted text, and so can escape that and leave `\xNN`.
typedef void text_append_fn(GString *to, const char *text, size_t size);
char *ruby_text_to_utf8_by(const struct ruby *ruby, const char *bytes, size_t size,
                           uint32_t encoding, bool is_cut, text_append_fn *append);
char *ruby_raw_text_to_utf8(const struct ruby *ruby, const struct raw_text *text);
