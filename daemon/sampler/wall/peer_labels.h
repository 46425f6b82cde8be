// The values of one process's label `peer`. A crawler has no end of peers, and each value makes
// rows of its own in every profile and in history, so only the first ones in each period are named.
#pragma once

#include "ruby/vm.h"

#define PEER_LABELS_MAX   64
#define PEER_LABELS_OTHER "(other)"

struct peer_labels;

struct peer_labels *peer_labels_new(pid_t pid);
void peer_labels_free(struct peer_labels *labels);
// A new string, or NULL. The thread is given as in ruby/thread_peer.h.
char *peer_labels_of_thread(struct peer_labels *labels, const struct ruby *ruby, uint64_t address,
                            pid_t tid);
