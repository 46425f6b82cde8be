#include "sampler/notes.h"

#include <stdbool.h>

#define MAX_TEXTS 20
// A line may become a header, of which proxies allow 4 KB in all.
#define MAX_PIDS 256

struct note {
    char *text;
    GArray *pids; // ascending
    bool has_more;
};

struct notes {
    GArray *all;
    bool has_more;
};

static void note_clear(void *item)
{
    const struct note *note = item;

    g_free(note->text);
    g_array_unref(note->pids);
}

struct notes *notes_new(void)
{
    struct notes *notes = g_new0(struct notes, 1);

    notes->all = g_array_new(FALSE, FALSE, sizeof(struct note));
    g_array_set_clear_func(notes->all, note_clear);
    return notes;
}

void notes_free(struct notes *notes)
{
    g_array_unref(notes->all);
    g_free(notes);
}

// NULL if it is new and there is no room.
static struct note *note_of(struct notes *notes, const char *text)
{
    for (guint i = 0; i < notes->all->len; i++) {
        if (g_str_equal(g_array_index(notes->all, struct note, i).text, text))
            return &g_array_index(notes->all, struct note, i);
    }
    if (notes->all->len == MAX_TEXTS)
        return NULL;

    const struct note note = {g_strdup(text), g_array_new(FALSE, FALSE, sizeof(pid_t)), false};
    g_array_append_val(notes->all, note);
    return &g_array_index(notes->all, struct note, notes->all->len - 1);
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

void notes_add(struct notes *notes, pid_t pid, const char *text)
{
    struct note *note = note_of(notes, text);

    notes->has_more |= !note;
    if (!note || g_array_binary_search(note->pids, &pid, compare_pids, NULL))
        return;
    note->has_more = note->pids->len == MAX_PIDS;
    if (!note->has_more)
        g_array_sort(g_array_append_val(note->pids, pid), compare_pids);
}

GPtrArray *notes_lines(const struct notes *notes)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < notes->all->len; i++) {
        const struct note *note = &g_array_index(notes->all, struct note, i);
        GString *line = g_string_new(note->pids->len > 1 ? "pids" : "pid");

        for (guint j = 0; j < note->pids->len; j++)
            g_string_append_printf(line, "%s %d", j ? "," : "",
                                   g_array_index(note->pids, pid_t, j));
        g_string_append_printf(line, "%s: %s", note->has_more ? " and others" : "", note->text);
        g_ptr_array_add(lines, g_string_free(line, FALSE));
    }
    if (notes->has_more)
        g_ptr_array_add(lines, g_strdup("further notes are left out"));
    return lines;
}
