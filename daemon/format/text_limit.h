// Most formats repeat a name for each stack, call or thread that has it, so that a small profile
// can stand for more text than any disk holds. Their encoders add that up before they write.
#pragma once

#include "base/sink.h"

#define TEXT_LIMIT (UINT64_C(4) << 30)

// Adds `bytes` to `*sum`. Past the limit, it fails the sink with ERROR_UNSUPPORTED.
bool text_limit_add(uint64_t *sum, size_t bytes, struct sink *sink);
