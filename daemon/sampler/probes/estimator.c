#include "sampler/probes/estimator.h"

#include <math.h>

#include "base/clock.h"

// Scaling to a total favours what the batch happens to hold, which fades as it grows.
#define ENOUGH_DRAWS 32
#define ENOUGH_NS    (2 * NS_PER_SECOND)
#define MAX_WAIT_NS  (30 * NS_PER_SECOND)
#define MAX_HELD     2048
#define MAX_STRETCH  4 // standard errors

static guint size_of(const struct batch *batch)
{
    return batch->observations ? batch->observations->len : 0;
}

static struct observation *at(const struct batch *batch, guint index)
{
    return &g_array_index(batch->observations, struct observation, index);
}

static bool begins_draw(const struct batch *batch, guint index)
{
    return index == 0 || !at(batch, index)->look ||
           at(batch, index)->look != at(batch, index - 1)->look;
}

static void forget(void *observation)
{
    held_free(((struct observation *)observation)->held);
    survivor_unref(((struct observation *)observation)->survivor);
}

void estimator_add(struct estimator *estimator, const struct feed *feed,
                   struct observation observation)
{
    struct batch *batch = feed->look ? &estimator->in_looks : &estimator->throughout;

    observation.look = feed->look;
    if (feed->look) {
        observation.count *= feed->scale;
        observation.weight *= feed->scale;
    }
    if (!batch->observations) {
        batch->observations = g_array_new(FALSE, FALSE, sizeof(observation));
        g_array_set_clear_func(batch->observations, forget);
    }
    g_array_append_val(batch->observations, observation);
    batch->draws += begins_draw(batch, size_of(batch) - 1);
}

void estimator_count(struct estimator *estimator, const struct reading *reading, int64_t amount)
{
    struct batch *batch = reading->was_intermittent ? &estimator->in_looks : &estimator->throughout;

    if (!batch->since_ns)
        batch->since_ns = MAX(reading->since_ns, 1);
    if (reading->was_intermittent)
        batch->waits_per_run = MAX(batch->waits_per_run, reading->waits_per_run);
    if (amount == TOTAL_UNKNOWN || batch->total == TOTAL_UNKNOWN)
        batch->total = TOTAL_UNKNOWN;
    else
        batch->total += amount;
}

static bool is_due(const struct batch *batch, const struct reading *reading)
{
    const bool has_earlier = size_of(batch) > 0 && at(batch, 0)->time_ns < reading->now_ns;

    if (reading->is_edge || !reading->counters)
        return batch->since_ns || has_earlier;
    if (!batch->since_ns || !has_earlier)
        return false;
    const int64_t age_ns = reading->now_ns - batch->since_ns;
    return size_of(batch) >= MAX_HELD || age_ns >= MAX_WAIT_NS ||
           (age_ns >= ENOUGH_NS && batch->draws >= ENOUGH_DRAWS);
}

struct batch *estimator_due(struct estimator *estimator, const struct reading *reading)
{
    if (is_due(&estimator->throughout, reading))
        return &estimator->throughout;
    return is_due(&estimator->in_looks, reading) ? &estimator->in_looks : NULL;
}

// Later ones came while the counters were being read, and go with the next total.
static guint count_earlier(const struct batch *batch, const struct reading *reading)
{
    guint count = 0;

    while (count < size_of(batch) && at(batch, count)->time_ns < reading->now_ns)
        count++;
    return count;
}

double batch_weight(const struct batch *batch, const struct reading *reading)
{
    double sum = 0;

    for (guint i = count_earlier(batch, reading); i-- > 0;)
        sum += at(batch, i)->weight;
    return sum;
}

// Of the sum of the first `count` weights, at most.
static double standard_error(const struct batch *batch, guint count)
{
    double squares = 0;
    double draw = 0;

    for (guint i = count; i-- > 0;) {
        draw += at(batch, i)->weight;
        if (begins_draw(batch, i)) {
            squares += draw * draw;
            draw = 0;
        }
    }
    return sqrt(squares);
}

// Rounding a running sum keeps the total, and a random start keeps it fair to each part.
static int64_t round_fairly(double *carried, double amount)
{
    const double whole = floor(*carried + amount);

    *carried += amount - whole;
    return (int64_t)whole;
}

// Returns the weight that it gave out.
static int64_t emit(const struct batch *batch, const struct feed *feed, guint count, double factor)
{
    double weight_carried = g_random_double_range(0.01, 0.99);
    double count_carried = weight_carried;
    int64_t given = 0;

    for (guint i = 0; i < count; i++) {
        const struct observation *observation = at(batch, i);
        struct sample sample = held_sample(observation->held, observation->time_ns);

        sample.count = round_fairly(&count_carried, observation->count * factor);
        sample.weight = round_fairly(&weight_carried, observation->weight * factor);
        sample.is_estimate = true;
        sample.observations = 1;
        given += sample.weight;
        if (sample.count > 0 || sample.weight > 0)
            feed_emit_sample(feed, &sample);
    }
    return given;
}

static bool has_total(const struct batch *batch)
{
    return batch->since_ns && batch->total != TOTAL_UNKNOWN;
}

double batch_factor(const struct batch *batch, const struct reading *reading)
{
    const double weight = batch_weight(batch, reading);
    const double error = standard_error(batch, count_earlier(batch, reading));
    const double most = (weight + MAX_STRETCH * error) * (1 + batch->waits_per_run);

    return has_total(batch) && weight > 0 ? MIN((double)batch->total, most) / weight : 1;
}

void batch_flush(struct batch *batch, const struct feed *feed, const struct reading *reading)
{
    const guint count = count_earlier(batch, reading);
    const int64_t given = emit(batch, feed, count, batch_factor(batch, reading));
    const int64_t rest = has_total(batch) ? batch->total - given : 0;

    feed_emit_unobserved(feed, batch->since_ns, profile_type_is_time(feed->type) ? 0 : rest, rest);
    if (count > 0)
        g_array_remove_range(batch->observations, 0, count);
    *batch = (struct batch){.observations = batch->observations};
    for (guint i = 0; i < size_of(batch); i++)
        batch->draws += begins_draw(batch, i);
}

void estimator_poll(struct estimator *estimator, const struct feed *feed,
                    const struct reading *reading, int64_t amount)
{
    estimator_count(estimator, reading, amount);
    for (struct batch *batch; (batch = estimator_due(estimator, reading));)
        batch_flush(batch, feed, reading);
}

void estimator_clear(struct estimator *estimator)
{
    g_clear_pointer(&estimator->throughout.observations, g_array_unref);
    g_clear_pointer(&estimator->in_looks.observations, g_array_unref);
    *estimator = (struct estimator){0};
}
