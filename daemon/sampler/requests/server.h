// One process that serves requests or jobs: turns the kernel's events into its requests.
#pragma once

#include "kernel/request_looks.h"
#include "sampler/requests/sleepers.h"
#include "sampler/source.h"

// What all servers work with.
struct server_tools {
    const struct source_context *context;
    const struct request_looks *looks;
    struct ruby_stack *room;
    struct stack_pool *pool;
    int64_t slow_ns;
    int64_t looking_from_ns;
};

struct server;

// `parent` may be NULL.
struct server *server_new(const struct server_tools *tools, const struct target *target,
                          const struct server *parent);
// Its open requests are dropped.
void server_free(struct server *server);
uint64_t server_instance(const struct server *server);
// NULL once it has exited or run another program.
struct target *server_target(const struct server *server);
// Whether it has shown a request, and not only frames that might have been one.
bool server_has_served(const struct server *server);

// Follows its request from now on, unless the kernel does already.
void server_take_sleeper(struct server *server, const struct sleeper *sleeper);
void server_take_tick(struct server *server, const struct raw_sample *raw);
// `walk` is NULL if none came with it. A call that was cut short can be repeated.
void server_take_event(struct server *server, const struct request_event *event,
                       const struct raw_sample *walk);
// Some events of some process have been lost.
void server_note_loss(struct server *server);

// For these, every event up to `drained_ns` must have been taken.
void server_update(struct server *server, int64_t drained_ns);
void server_list_slow(struct server *server, int64_t drained_ns, GPtrArray *requests);
// The process is gone, and what it was serving has ended with it.
void server_end_all(struct server *server, int64_t drained_ns);

// Why some of its requests are not counted, as static text; or NULL.
const char *server_obstacle(const struct server *server, int64_t now_ns);
