// Requests and jobs: keeps the kernel's looks attached while they can find any, and hands their
// events to each process's server (bpf/requests.bpf.c).
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "sampler/requests/server.h"

// Under this name a target has its obstacle, as static text.
#define NAME            "requests"
#define SEEKING_PARTS   10 // at most one in so many of the sampler's time goes to that
#define RETRY_NS        (10 * NS_PER_SECOND)
#define POOL_BYTES      (16 << 20)
#define DRAIN_ATTEMPTS  3
#define CALLS_LINGER_NS (60 * NS_PER_SECOND)

struct request_source {
    struct server_tools tools; // without `looks` until the sampler's thread listens to them
    GHashTable *servers;       // by pid
    bool is_looking;
    bool has_unsought;
    int64_t seeking_due_ns;
    uint64_t targets_version;
    uint64_t known_losses;
    int64_t drained_ns;
    bool has_rubies;
    const char *failure; // to attach; interned
    int64_t retry_ns;
    int64_t served_ns; // when a process that has shown a request was last known to run
    int64_t survey_due_ns;

    // What load() leaves for the sampler's thread:
    GMutex loading;
    struct request_looks *_Atomic loaded;
    const char *_Atomic load_failure; // interned
};

static void release_server(void *server)
{
    server_free(server);
}

static void *create(const struct source_context *context)
{
    struct request_source *source = g_new0(struct request_source, 1);
    const int64_t slow_ns = context->options->slow_ns;

    source->tools = (struct server_tools){.context = context,
                                          .room = ruby_stack_new(),
                                          .pool = stack_pool_new(POOL_BYTES),
                                          .slow_ns = slow_ns ? slow_ns : SAMPLER_DEFAULT_SLOW_NS};
    source->servers = g_hash_table_new_full(NULL, NULL, NULL, release_server);
    g_mutex_init(&source->loading);
    return source;
}

static void destroy(void *state)
{
    struct request_source *source = state;

    g_hash_table_unref(source->servers);
    request_looks_unload(source->loaded);
    stack_pool_free(source->tools.pool);
    ruby_stack_free(source->tools.room);
    g_mutex_clear(&source->loading);
    g_free(source);
}

static const char *failure_of(const GError *error)
{
    g_autofree char *text = error ? g_strconcat("rbloupe ", error->message, NULL) : NULL;

    return g_intern_string(text);
}

static void load(void *state, const struct interest *interest G_GNUC_UNUSED)
{
    struct request_source *source = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) loading = g_mutex_locker_new(&source->loading);
    g_autoptr(GError) error = NULL;

    if (source->loaded || source->load_failure)
        return;
    source->loaded = request_looks_load(source->tools.context->kernel, &error);
    source->load_failure = failure_of(error);
}

static struct server *find(const struct request_source *source, uint64_t pid)
{
    return g_hash_table_lookup(source->servers, GSIZE_TO_POINTER(pid));
}

static struct server *server_of(const struct request_source *source, const struct target *target)
{
    const pid_t pid = target->ruby.memory.pid;
    struct server *server = find(source, (uint64_t)pid);

    if (server && server_instance(server) == target->instance)
        return server;
    server = server_new(&source->tools, target, find(source, target->fork_site.parent));
    g_hash_table_insert(source->servers, GINT_TO_POINTER(pid), server);
    return server;
}

static void take_event(const struct request_source *source, const struct request_event *event,
                       const struct raw_sample *walk)
{
    const struct target *target = walk ? targets_find(source->tools.context->targets, walk) : NULL;
    struct server *server = target ? server_of(source, target) : find(source, event->fiber.pid);

    if (server && server_instance(server) == event->fiber.instance)
        server_take_event(server, event, walk);
}

static int64_t on_record(const void *record, size_t size, void *data)
{
    struct request_source *source = data;
    const struct raw_sample *walk = size > sizeof(struct request_event) ? record : NULL;
    const size_t offset = walk ? RAW_SAMPLE_SIZE(walk->depth) : 0;
    struct request_event event = {0};

    if (offset >= size || size - offset > sizeof(event))
        return 0;
    memcpy(&event, (const char *)record + offset, size - offset);
    if (source->is_looking)
        take_event(source, &event, walk);
    source->drained_ns = MAX(source->drained_ns, (int64_t)event.time_ns);
    return (int64_t)event.time_ns;
}

static void take_tick(void *state, struct target *target, const struct raw_sample *raw)
{
    const struct request_source *source = state;

    if (source->is_looking && raw->entry_point_count)
        server_take_tick(server_of(source, target), raw);
}

static void listen_if_loaded(struct request_source *source)
{
    const struct request_looks *loaded = source->loaded;

    if (source->tools.looks || !loaded || source->load_failure)
        return;
    if (kernel_add_records(source->tools.context->kernel, request_looks_ring_fd(loaded), on_record,
                           source))
        source->tools.looks = loaded;
    else
        source->load_failure = "rbloupe cannot listen to its programs for requests";
}

static void stop_looking(struct request_source *source)
{
    if (source->is_looking)
        request_looks_stop(source->loaded);
    source->is_looking = false;
    g_hash_table_remove_all(source->servers);
}

static void note_failure(struct request_source *source, const GError *error)
{
    stop_looking(source);
    source->failure = failure_of(error);
    source->retry_ns = clock_now_ns() + RETRY_NS;
}

static void start_looking(struct request_source *source, int64_t now_ns)
{
    g_autoptr(GError) error = NULL;

    if (source->is_looking || !source->tools.looks || now_ns < source->retry_ns)
        return;
    source->is_looking = request_looks_start(source->loaded, &error);
    source->tools.looking_from_ns = now_ns;
    source->has_unsought = true;
    source->failure = NULL;
    if (error)
        note_failure(source, error);
}

// Returns the time up to which every event has been taken.
static int64_t drain(struct request_source *source)
{
    const int64_t now_ns = clock_now_ns();

    for (int i = 0; i < DRAIN_ATTEMPTS && source->drained_ns < now_ns; i++) {
        if (kernel_drain(source->tools.context->kernel))
            source->drained_ns = now_ns;
    }
    return MIN(source->drained_ns, now_ns);
}

static void update_servers(struct request_source *source, bool must_drain)
{
    const uint64_t losses = request_looks_lost(source->tools.looks);
    const bool drains =
        g_hash_table_size(source->servers) > 0 && (must_drain || losses != source->known_losses);
    const int64_t drained_ns = drains ? drain(source) : source->drained_ns;
    g_autoptr(GError) error = NULL;
    bool any_serves = false;
    GHashTableIter each;

    g_hash_table_iter_init(&each, source->servers);
    for (void *server; g_hash_table_iter_next(&each, NULL, &server);) {
        if (losses != source->known_losses)
            server_note_loss(server);
        if (server_target(server)) {
            server_update(server, drained_ns);
            any_serves |= server_has_served(server);
        } else {
            server_end_all(server, drained_ns);
            g_hash_table_iter_remove(&each);
        }
    }
    source->known_losses = losses;
    // A worker that forks for each job has no server between two.
    if (any_serves)
        source->served_ns = drained_ns;
    if (!request_looks_watch_calls(
            source->loaded, source->served_ns && drained_ns - source->served_ns < CALLS_LINGER_NS,
            &error))
        note_failure(source, error);
}

struct seeking {
    struct request_source *source;
    struct target *target;
};

static void take_sleeper(const struct sleeper *sleeper, void *data)
{
    const struct seeking *seeking = data;

    server_take_sleeper(server_of(seeking->source, seeking->target), sleeper);
}

// A fork that the kernel has seen was watched from its birth.
static void find_unsought(struct target *target, void *data)
{
    struct seeking *seeking = data;

    if (target->status == PROCESS_PROFILING && !target->fork_site.parent &&
        sleepers_sought_ns(target) < seeking->source->tools.looking_from_ns)
        seeking->target = target;
}

// In one process. Returns when the next is due.
static int64_t seek_sleepers(struct request_source *source)
{
    const int64_t now_ns = clock_now_ns();
    struct seeking seeking = {source, NULL};

    if (!source->is_looking || !source->has_unsought)
        return INT64_MAX;
    if (now_ns < source->seeking_due_ns)
        return source->seeking_due_ns;
    targets_each(source->tools.context->targets, find_unsought, &seeking);
    source->has_unsought = seeking.target != NULL;
    if (!seeking.target)
        return INT64_MAX;
    sleepers_each(&(struct stack_namer){seeking.target, source->tools.room, source->tools.pool},
                  take_sleeper, &seeking);
    source->seeking_due_ns = now_ns + SEEKING_PARTS * (clock_now_ns() - now_ns);
    return source->seeking_due_ns;
}

static void find_ruby(struct target *target, void *found)
{
    *(bool *)found |= target->status == PROCESS_PROFILING;
}

static void note_obstacle(struct target *target, void *data)
{
    const struct request_source *source = data;
    const struct server *server = find(source, (uint64_t)target->ruby.memory.pid);
    const char *obstacle = source->load_failure ? source->load_failure : source->failure;

    if (!obstacle && server)
        obstacle = server_obstacle(server, clock_now_ns());
    if (obstacle || target->attached)
        g_datalist_set_data(&target->attached, NAME, (void *)obstacle);
}

static int64_t update(void *state, struct turn *turn)
{
    struct request_source *source = state;
    const struct source_context *context = source->tools.context;
    const bool has_changed = targets_version(context->targets) != source->targets_version;
    const bool is_due = has_changed || turn->is_edge || turn->now_ns >= source->survey_due_ns;

    if (!subscriptions_want(context->subscriptions, &requests_type, NULL)) {
        stop_looking(source);
        return INT64_MAX;
    }
    listen_if_loaded(source);
    if (has_changed) {
        source->targets_version = targets_version(context->targets);
        source->has_unsought = true;
        source->has_rubies = false;
        targets_each(context->targets, find_ruby, &source->has_rubies);
    }
    if (source->has_rubies)
        start_looking(source, turn->now_ns);
    if (source->is_looking)
        update_servers(source, is_due);
    if (!source->has_rubies)
        stop_looking(source);
    if (is_due) {
        source->survey_due_ns = turn->now_ns + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(context->targets, note_obstacle, source);
    }
    return seek_sleepers(source);
}

static struct type_support support(const struct target *target,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    const char *obstacle = g_datalist_get_data((GData **)&target->attached, NAME);

    return (struct type_support){.source = obstacle ? NULL : "scheduler", .obstacle = obstacle};
}

static uint64_t lost(const void *state)
{
    const struct request_source *source = state;

    return source->tools.looks ? request_looks_lost(source->tools.looks) : 0;
}

static void list_slow_requests(void *state, GPtrArray *requests)
{
    struct request_source *source = state;
    const int64_t drained_ns = drain(source);
    GHashTableIter each;

    g_hash_table_iter_init(&each, source->servers);
    for (void *server; g_hash_table_iter_next(&each, NULL, &server);)
        server_list_slow(server, drained_ns, requests);
}

const struct source requests_source = {
    NAME,
    create,
    destroy,
    update,
    support,
    .load = load,
    .take_tick = take_tick,
    .lost = lost,
    .list_slow_requests = list_slow_requests,
};
