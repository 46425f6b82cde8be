#include "push/pusher.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "push/requests.h"

#define MAX_BACKLOG_BYTES (16 << 20)
#define MAX_AGE_NS        (3500 * NS_PER_SECOND) // it refuses what is older than an hour
#define MIN_BACKOFF_NS    NS_PER_SECOND
#define MAX_BACKOFF_NS    (30 * NS_PER_SECOND)
#define STOP_GRACE_NS     (2 * NS_PER_SECOND)
#define REFUSAL_QUIET_NS  (600 * NS_PER_SECOND)
#define NAME_CHARACTERS   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

struct pending {
    GBytes *request;
    int64_t made_ns;
};

struct pusher {
    struct push_client *client;
    const struct labels *labels;
    GThread *thread;
    _Atomic int64_t deadline_ns; // INT64_MAX until it is to stop

    GMutex lock;
    GCond changed;
    GQueue backlog; // oldest first; the one that is being sent is not in it
    struct push_totals totals;
    enum delivery last_delivery;
    bool has_told_of_loss; // in this outage
    int64_t backoff_ns;
    int64_t quiet_until_ns; // about refusals
};

static bool add_label(struct pusher *pusher, const char *text, GError **error)
{
    const size_t size = strspn(text, NAME_CHARACTERS);
    g_autofree char *name = g_strndup(text, size);

    if (!size || text[size] != '=' || !text[size + 1] || g_ascii_isdigit(*text) ||
        g_str_has_prefix(text, "__")) {
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_USAGE,
            "--label: '%s' is not KEY=VALUE with a key of letters, digits and _, like env=prod",
            text);
        return false;
    }

    const struct labels *labels = labels_with(pusher->labels, name, text + size + 1);
    labels_unref(pusher->labels);
    pusher->labels = labels;
    return true;
}

// Commas let one environment variable hold several.
static bool add_labels(struct pusher *pusher, char *const *lists, GError **error)
{
    for (; lists && *lists; lists++) {
        g_auto(GStrv) pairs = parse_list(*lists, ",");

        for (char **pair = pairs; *pair; pair++) {
            if (!add_label(pusher, *pair, error))
                return false;
        }
    }
    return true;
}

struct pusher *pusher_new(const struct push_settings *settings, char *const *labels, GError **error)
{
    struct pusher *pusher = g_new0(struct pusher, 1);

    g_mutex_init(&pusher->lock);
    g_cond_init(&pusher->changed);
    pusher->deadline_ns = INT64_MAX;
    pusher->labels = labels_get(NULL, 0);
    pusher->client = add_labels(pusher, labels, error) ? push_client_new(settings, error) : NULL;
    if (!pusher->client)
        g_clear_pointer(&pusher, pusher_free);
    return pusher;
}

static void discard(struct pusher *pusher, struct pending *pending, int64_t *counter)
{
    ++*counter;
    pusher->totals.backlog_bytes -= (int64_t)g_bytes_get_size(pending->request);
    g_bytes_unref(pending->request);
    g_free(pending);
}

static void lose(struct pusher *pusher, struct pending *pending, int64_t *counter, const char *why)
{
    if (!pusher->has_told_of_loss)
        log_line("warning: the oldest profiles that wait to be pushed are dropped: %s", why);
    pusher->has_told_of_loss = true;
    discard(pusher, pending, counter);
}

static void report(struct pusher *pusher, const struct push_result *outcome)
{
    if (outcome->delivery == DELIVERY_LATER && pusher->last_delivery != DELIVERY_LATER)
        log_line("warning: cannot push: %s; profiles wait, and are sent later", outcome->reason);
    else if (outcome->delivery == DELIVERY_DONE && pusher->last_delivery == DELIVERY_LATER)
        log_line("pushing works again");
    if (outcome->delivery == DELIVERY_REJECTED && clock_now_ns() >= pusher->quiet_until_ns) {
        pusher->quiet_until_ns = clock_now_ns() + REFUSAL_QUIET_NS;
        log_line("warning: a pushed profile was refused, and is dropped: %s", outcome->reason);
    }
    pusher->last_delivery = outcome->delivery;
}

static bool is_stopping(const struct pusher *pusher)
{
    return pusher->deadline_ns != INT64_MAX;
}

// At random within its upper half, so that a fleet does not come back all at once.
static void back_off(struct pusher *pusher, int64_t asked_ns)
{
    pusher->backoff_ns = CLAMP(2 * pusher->backoff_ns, MIN_BACKOFF_NS, MAX_BACKOFF_NS);

    const int64_t wait_ns = (int64_t)((double)pusher->backoff_ns * g_random_double_range(0.5, 1));
    const int64_t end_ns = clock_now_ns() + MAX(wait_ns, asked_ns);
    while (!is_stopping(pusher) && clock_wait_until(&pusher->changed, &pusher->lock, end_ns))
        continue;
}

// Returns whether to go on.
static bool send_oldest(struct pusher *pusher)
{
    struct pending *pending = g_queue_pop_head(&pusher->backlog);
    const bool is_last_try = is_stopping(pusher);

    if (clock_now_ns() - pending->made_ns > MAX_AGE_NS) {
        lose(pusher, pending, &pusher->totals.dropped_too_old,
             "the server takes none over an hour old");
        return true;
    }
    g_mutex_unlock(&pusher->lock);
    const struct push_result outcome =
        push_client_send(pusher->client, pending->request, &pusher->deadline_ns);
    g_mutex_lock(&pusher->lock);

    report(pusher, &outcome);
    g_free(outcome.reason);
    if (outcome.delivery == DELIVERY_LATER) {
        pusher->totals.retries++;
        g_queue_push_head(&pusher->backlog, pending);
        back_off(pusher, outcome.wait_ns);
        return !is_last_try;
    }
    pusher->backoff_ns = 0;
    if (!pusher->backlog.length)
        pusher->has_told_of_loss = false;
    discard(pusher, pending,
            outcome.delivery == DELIVERY_DONE ? &pusher->totals.sent
                                              : &pusher->totals.dropped_rejected);
    return true;
}

static void *run(void *data)
{
    struct pusher *pusher = data;

    g_mutex_lock(&pusher->lock);
    do {
        while (!pusher->backlog.length && !is_stopping(pusher))
            g_cond_wait(&pusher->changed, &pusher->lock);
    } while (pusher->backlog.length && clock_now_ns() < pusher->deadline_ns && send_oldest(pusher));
    g_mutex_unlock(&pusher->lock);
    return NULL;
}

void pusher_start(struct pusher *pusher)
{
    pusher->thread = g_thread_new("push", run, pusher);
}

void pusher_free(struct pusher *pusher)
{
    if (!pusher)
        return;
    g_mutex_lock(&pusher->lock);
    pusher->deadline_ns = clock_now_ns() + STOP_GRACE_NS;
    g_cond_signal(&pusher->changed);
    g_mutex_unlock(&pusher->lock);
    if (pusher->thread)
        g_thread_join(pusher->thread);
    if (pusher->backlog.length)
        log_line("warning: profiles that were not pushed are dropped: %u", pusher->backlog.length);
    while (pusher->backlog.length)
        discard(pusher, g_queue_pop_head(&pusher->backlog), &pusher->totals.dropped_too_old);
    g_clear_pointer(&pusher->client, push_client_free);
    labels_unref(pusher->labels);
    g_cond_clear(&pusher->changed);
    g_mutex_clear(&pusher->lock);
    g_free(pusher);
}

void pusher_add(struct pusher *pusher, const struct window *window)
{
    g_autoptr(GPtrArray) requests = g_ptr_array_new();

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (window->profiles[kind])
            push_requests_make(window->profiles[kind], pusher->labels, requests);
    }

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->lock);
    for (guint i = 0; i < requests->len; i++) {
        g_queue_push_tail(&pusher->backlog,
                          g_memdup2(&(struct pending){requests->pdata[i], clock_now_ns()},
                                    sizeof(struct pending)));
        pusher->totals.backlog_bytes += (int64_t)g_bytes_get_size(requests->pdata[i]);
    }
    while (pusher->totals.backlog_bytes > MAX_BACKLOG_BYTES && pusher->backlog.length)
        lose(pusher, g_queue_pop_head(&pusher->backlog), &pusher->totals.dropped_backlog_full,
             "the backlog is full");
    g_cond_signal(&pusher->changed);
}

struct push_totals pusher_totals(struct pusher *pusher)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->lock);

    return pusher->totals;
}
