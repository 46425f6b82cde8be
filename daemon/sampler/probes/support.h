// Which of the probes' types a process can give, and by what means.
#pragma once

#include "sampler/target.h"

#define SUPPORT_REFUTED                                                                            \
    "the function that rbloupe probed in its Ruby had other arguments than it should; build Ruby " \
    "with --enable-dtrace"

struct type_support support_of(const struct target *target, const struct profile_type *type);
// The source to attach, if any. It is known as soon as the interpreter is mapped.
enum site_source support_source(const struct target *target, enum probe_kind kind);
// Marks the kinds whose hits have failed their proof (bpf/genuine.h). The slot must be for `image`.
void support_weigh_places(struct ruby_image *image, const volatile struct probe_slot *slot);
// Has only the sites searched for that those options can need.
void support_narrow_search(const struct sampler_options *options);
