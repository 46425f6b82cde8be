// The threads of one process under wall time, and what each is doing at a tick.
#pragma once

#include "sampler/wall/watched.h"

struct roster;

// Its time counts from `from_ns`.
struct roster *roster_new(const struct wall_tools *tools, const struct target *target,
                          int64_t from_ns);
// Hands out what it holds.
void roster_free(struct roster *roster);

// False once the pid has another image or process.
bool roster_is_of(const struct roster *roster, const struct target *target);
int64_t roster_charged_ns(const struct roster *roster);
void roster_tick(struct roster *roster, struct target *target, const struct tick *tick);
