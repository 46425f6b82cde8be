#include "profile/tracks.h"

#include <stdlib.h>

static void track_free(void *item)
{
    struct track *track = item;

    g_array_unref(track->events);
    g_free(track->name);
    g_free(track);
}

bool track_has_real_tid(const struct track *track)
{
    return track->tid && !(track->tid & SAMPLE_MADE_UP_TID);
}

static char *track_name(const struct track *track)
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

static struct track *track_of(GPtrArray *tracks, GHashTable *by_key, const struct profile_row *row,
                              uint32_t tid)
{
    const char *thread = labels_find(row->labels, "thread");
    const struct track wanted = {
        .thread = thread ? thread : labels_find(row->labels, "thread_id"), // rbspy's
        .process = labels_find(row->labels, "process"),
        .pid = labels_find(row->labels, "pid"),
        .tid = tid,
        .is_base = profile_row_is_base(row),
    };
    g_autofree char *key =
        g_strdup_printf("%d %u %s\xff%s", wanted.is_base, tid, wanted.pid ? wanted.pid : "",
                        wanted.thread ? wanted.thread : "");
    struct track *track = g_hash_table_lookup(by_key, key);

    if (track)
        return track;
    track = g_memdup2(&wanted, sizeof(wanted));
    track->name = track_name(track);
    track->events = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
    g_ptr_array_add(tracks, track);
    g_hash_table_insert(by_key, g_steal_pointer(&key), track);
    return track;
}

static int earlier_first(const void *left, const void *right)
{
    const int64_t a = ((const struct profile_event *)left)->time_ns;
    const int64_t b = ((const struct profile_event *)right)->time_ns;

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
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (uint32_t i = 0; i < (timeline ? timeline->len : profile_row_count(profile)); i++) {
        struct profile_event event =
            timeline ? g_array_index(timeline, struct profile_event, i)
                     : (struct profile_event){.row = i, .weight = profile_row(profile, i)->weight};
        struct track *track = track_of(tracks, by_key, profile_row(profile, event.row), event.tid);

        if (track->is_base)
            event.weight = -event.weight;
        if (!timeline)
            event.time_ns = track->length;
        track->length += llabs(event.weight);
        track->weight += event.weight;
        g_array_append_val(track->events, event);
    }
    for (guint i = 0; i < tracks->len; i++)
        g_array_sort(((struct track *)tracks->pdata[i])->events, earlier_first);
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
