// Tells systemd how the daemon is doing, as sd_notify(3) describes. Without systemd it does
// nothing.
#pragma once

#include <glib.h>

#include "sampler/sampler.h"

struct notifier;

// Takes systemd's variables out of the environment, so that a launched command cannot speak for us.
// No thread may run yet.
struct notifier *notifier_new(void);
void notifier_free(struct notifier *notifier);

// `state` is, for example, "READY=1".
void notifier_send(struct notifier *notifier, const char *state);
// Pings the watchdog if that is due, once the sampler's thread has shown that it is alive.
// Returns the milliseconds until the next ping, or -1 if there is no watchdog.
int notifier_feed_watchdog(struct notifier *notifier, struct sampler *sampler);

typedef struct notifier notifier_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(notifier_t, notifier_free)
