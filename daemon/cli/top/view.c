#include "cli/top/view.h"

#include <string.h>

#include "format/table.h"

#define MAX_WINDOWS 10
#define WIDE_ENOUGH 200 // for whole paths
#define KEYS_HELP   "q quit  s self  t total  m methods  l lines  g gems  p pause  r reset"

void top_view_add(struct top_view *view, struct profile *window)
{
    if (view->is_paused && view->windows.length) {
        profile_free(window);
        return;
    }
    g_queue_push_tail(&view->windows, window);
    if (view->windows.length > MAX_WINDOWS)
        profile_free(g_queue_pop_head(&view->windows));
}

void top_view_clear(struct top_view *view)
{
    g_queue_clear_full(&view->windows, (GDestroyNotify)profile_free);
}

bool top_view_press(struct top_view *view, char key)
{
    static const char keys[] = {[RANK_BY_METHOD] = 'm', [RANK_BY_LINE] = 'l', [RANK_BY_GEM] = 'g'};
    const char *ranking = memchr(keys, key, sizeof(keys));

    if (ranking)
        view->key = (enum ranking_key)(ranking - keys);
    else if (key == 's' || key == 't')
        view->sorts_by_total = key == 't';
    else if (key == 'p' || key == ' ')
        view->is_paused = !view->is_paused;
    else if (key != 'r')
        return false;
    while (key == 'r' && view->windows.length > 1)
        profile_free(g_queue_pop_head(&view->windows));
    return true;
}

static guint count_processes(const struct profile *profile)
{
    g_autoptr(GHashTable) pids = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const char *pid = labels_find(profile_row(profile, i)->labels, "pid");
        if (pid)
            g_hash_table_add(pids, (void *)pid);
    }
    return g_hash_table_size(pids);
}

static void append_status(GString *text, const struct profile *profile, bool is_paused)
{
    const struct profile_header *header = profile_header(profile);
    const guint processes = count_processes(profile);
    g_autofree char *title = profile_describe(profile);

    g_string_append_printf(text, "%s, from %u process%s", title, processes,
                           processes == 1 ? "" : "es");
    if (header->type->is_cpu_time && header->duration_ns > 0)
        g_string_append_printf(text, ", %.0f%% of a core",
                               100 * (double)profile_total_weight(profile) /
                                   (double)header->duration_ns);
    if (header->type->is_cpu_time && processes == 0)
        g_string_append(text, "; try --type wall");
    g_string_append(text, is_paused ? " (paused)\n" : "\n");
}

char *top_view_render(const struct top_view *view, guint rows, guint width)
{
    struct profile_header header = *profile_header(view->windows.head->data);
    g_auto(sink_t) sink = sink_to_memory();
    GString *text = sink.text;

    header.duration_ns = 0;
    g_autoptr(profile_t) profile = profile_new(&header);
    for (const GList *window = view->windows.head; window; window = window->next)
        profile_merge(profile, window->data, NULL, false);

    g_autoptr(ranker_t) ranker = ranker_new(profile, view->key);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    if (view->sorts_by_total)
        ranking_sort_by_total(&ranking);
    append_status(text, profile, view->is_paused);
    if (width)
        g_string_append(text, KEYS_HELP "\n\n");

    g_auto(table_t) table = {.profile = profile, .sink = &sink, .columns = width};
    if (width && width < WIDE_ENOUGH)
        table_shorten_paths(&table);
    table_write_ranking(&table, &ranking, view->key, rows - MIN(rows, TOP_TITLE_ROW + 1));
    return g_strdup(text->str);
}
