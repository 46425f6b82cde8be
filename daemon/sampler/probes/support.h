// Which of the probes' types a process can give, and by what means.
#pragma once

#include "sampler/target.h"

struct type_support support_of(const struct target *target, const struct profile_type *type);
// The source to attach, if any. It is known as soon as the interpreter is mapped.
enum site_source support_source(const struct target *target, enum probe_kind kind);
