// One request's waits, by peer and by the app's line.
//
// One wait on a peer is one exchange with it, however often the thread blocks for the answer.
#pragma once

#include "bpf/request.h"
#include "profile/request.h"

// A new interned GRefString, or NULL.
char *peer_name(const struct raw_peer *peer);

struct waits;

struct waits *waits_new(void);
void waits_free(struct waits *waits);

// `peer` is from peer_name(). It and `place` may be NULL.
void waits_begin(struct waits *waits, char *peer, const struct frame *place);
// The same, unless it goes on with the last wait on a peer.
void waits_continue(struct waits *waits, char *peer, const struct frame *place);
// To the one that was begun or continued last.
void waits_add_time(struct waits *waits, int64_t time_ns);

int64_t waits_count(const struct waits *waits);
// Fills an array of `struct request_wait`, the longest first.
void waits_list(const struct waits *waits, GArray *list);
