#include "profile/tracks.h"

#include <stdlib.h>

#include "profile/hash.h"

// Comparing texts is slow, so it is done once for each of these.
struct labelled_thread {
    const struct labels *labels;
    uint32_t tid;
};

struct sorter {
    const struct profile *profile;
    const GArray *timeline;
    GPtrArray *tracks;
    GHashTable *by_text; // a set of the same tracks
    GHashTable *by_labels;
};

static void track_free(void *item)
{
    struct track *track = item;

    g_array_unref(track->indexes);
    g_free(track);
}

bool track_has_real_tid(const struct track *track)
{
    return track->tid && !(track->tid & SAMPLE_MADE_UP_TID);
}

char *track_name(const struct track *track)
{
    GString *name = g_string_new(track->is_base ? "base: " : "");

    if (track->thread)
        g_string_append(name, track->thread);
    else
        g_string_append(name, track->tid   ? "thread"
                              : track->pid ? "unnamed threads"
                                           : "all threads");
    if (track_has_real_tid(track))
        g_string_append_printf(name, " [%u]", track->tid);
    if (track->pid)
        g_string_append_printf(name, " of pid %s", track->pid);
    if (track->process)
        g_string_append_printf(name, " (%s)", track->process);
    return g_string_free(name, FALSE);
}

size_t track_event_count(const struct track *track)
{
    return track->indexes ? track->indexes->len : 0;
}

static struct profile_event event_at(const struct profile *profile, const GArray *timeline,
                                     uint32_t index)
{
    return timeline ? g_array_index(timeline, struct profile_event, index)
                    : (struct profile_event){.row = index,
                                             .weight = profile_row(profile, index)->weight};
}

struct profile_event track_event(const struct track *track, size_t index)
{
    struct profile_event event =
        event_at(track->profile, track->timeline, g_array_index(track->indexes, uint32_t, index));

    event.weight = track->is_base ? -event.weight : event.weight;
    return event;
}

static guint track_hash(const void *item)
{
    const struct track *track = item;

    return (g_str_hash(track->pid ? track->pid : "") * 31 +
            g_str_hash(track->thread ? track->thread : "")) *
               31 +
           track->tid;
}

static gboolean track_equal(const void *left, const void *right)
{
    const struct track *a = left;
    const struct track *b = right;

    return a->is_base == b->is_base && a->tid == b->tid && g_strcmp0(a->pid, b->pid) == 0 &&
           g_strcmp0(a->thread, b->thread) == 0;
}

static guint labelled_hash(const void *item)
{
    const struct labelled_thread *thread = item;

    return hash_finish(hash_add(thread->tid, thread->labels));
}

static gboolean labelled_equal(const void *left, const void *right)
{
    const struct labelled_thread *a = left;
    const struct labelled_thread *b = right;

    return a->labels == b->labels && a->tid == b->tid;
}

static struct track *track_by_text(const struct sorter *sorter, const struct profile_row *row,
                                   uint32_t tid)
{
    const char *thread = labels_find(row->labels, "thread");
    const struct track wanted = {
        .thread = thread ? thread : labels_find(row->labels, "thread_id"), // rbspy's
        .process = labels_find(row->labels, "process"),
        .pid = labels_find(row->labels, "pid"),
        .tid = tid,
        .is_base = profile_row_is_base(row),
        .profile = sorter->profile,
        .timeline = sorter->timeline,
    };
    struct track *track = g_hash_table_lookup(sorter->by_text, &wanted);

    if (track)
        return track;
    track = g_memdup2(&wanted, sizeof(wanted));
    track->indexes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_ptr_array_add(sorter->tracks, track);
    g_hash_table_add(sorter->by_text, track);
    return track;
}

static struct track *track_of(const struct sorter *sorter, const struct profile_event *event)
{
    const struct profile_row *row = profile_row(sorter->profile, event->row);
    const struct labelled_thread key = {row->labels, event->tid};
    struct track *track = g_hash_table_lookup(sorter->by_labels, &key);

    if (!track) {
        track = track_by_text(sorter, row, event->tid);
        g_hash_table_insert(sorter->by_labels, g_memdup2(&key, sizeof(key)), track);
    }
    return track;
}

static int earlier_first(const void *left, const void *right, void *timeline)
{
    const struct profile_event *events = timeline;
    const int64_t a = events[*(const uint32_t *)left].time_ns;
    const int64_t b = events[*(const uint32_t *)right].time_ns;

    return (a > b) - (a < b);
}

static int heavier_first(const void *left, const void *right)
{
    const int64_t a = (*(struct track *const *)left)->length;
    const int64_t b = (*(struct track *const *)right)->length;

    return (a < b) - (a > b);
}

static GPtrArray *make_tracks(const struct profile *profile, const GArray *timeline)
{
    GPtrArray *tracks = g_ptr_array_new_with_free_func(track_free);
    g_autoptr(GHashTable) by_text = g_hash_table_new(track_hash, track_equal);
    g_autoptr(GHashTable) by_labels =
        g_hash_table_new_full(labelled_hash, labelled_equal, g_free, NULL);
    const struct sorter sorter = {profile, timeline, tracks, by_text, by_labels};

    for (uint32_t i = 0; i < (timeline ? timeline->len : profile_row_count(profile)); i++) {
        const struct profile_event event = event_at(profile, timeline, i);
        struct track *track = track_of(&sorter, &event);

        track->length += llabs(event.weight);
        track->weight += track->is_base ? -event.weight : event.weight;
        g_array_append_val(track->indexes, i);
    }
    for (guint i = 0; timeline && i < tracks->len; i++)
        g_array_sort_with_data(((struct track *)tracks->pdata[i])->indexes, earlier_first,
                               timeline->data);
    g_ptr_array_sort(tracks, heavier_first);
    return tracks;
}

GPtrArray *tracks_by_time(const struct profile *profile)
{
    return make_tracks(profile, profile_timeline(profile));
}

GPtrArray *tracks_by_row(const struct profile *profile)
{
    return make_tracks(profile, NULL);
}
