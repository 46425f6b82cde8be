// Numbers as Ruby writes them.
#pragma once

#include "ruby/heap/reader.h"

void number_text_append_float(GString *text, double number);
// False if it cannot be read, or has more than about 150 digits.
bool number_text_append_bignum(GString *text, struct heap_reader *reader,
                               const struct heap_slot *slot);
