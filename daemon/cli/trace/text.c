#include "cli/trace/text.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#define MAX_KNOWN_FRAMES 100000

struct trace_text {
    GPtrArray *patterns;
    GHashTable *frames; // struct frame -> struct frame_text
    int64_t epoch_offset_ns;
    // Of the last line.
    time_t second;
    char clock[sizeof("23:59:59")];
    uint32_t tid;
    const struct labels *labels;
    GString *thread;
};

static void frame_text_free(void *data)
{
    struct frame_text *known = data;

    g_free(known->name);
    g_free(known->place);
    g_free(known);
}

struct trace_text *trace_text_new(char *const *patterns, GError **error)
{
    g_autoptr(trace_text_t) text = g_new(struct trace_text, 1);

    *text = (struct trace_text){
        .patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref),
        .frames = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)frame_unref, frame_text_free),
        .epoch_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns(),
        .labels = labels_get(NULL, 0),
        .thread = g_string_new(NULL),
    };
    for (; patterns && *patterns; patterns++) {
        g_autoptr(GError) cause = NULL;
        g_autofree char *valid = g_utf8_make_valid(*patterns, -1);
        GRegex *pattern = g_regex_new(valid, 0, 0, &cause);
        if (!pattern) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "--match: %c%s",
                        g_ascii_tolower(cause->message[0]), cause->message + 1);
            return NULL;
        }
        g_ptr_array_add(text->patterns, pattern);
    }
    return g_steal_pointer(&text);
}

void trace_text_free(struct trace_text *text)
{
    g_ptr_array_unref(text->patterns);
    g_hash_table_unref(text->frames);
    labels_unref(text->labels);
    g_string_free(text->thread, TRUE);
    g_free(text);
}

bool trace_text_is_filtered(const struct trace_text *text)
{
    return text->patterns->len > 0;
}

static bool matches(const struct trace_text *text, const char *name)
{
    for (guint i = 0; i < text->patterns->len; i++) {
        if (g_regex_match(text->patterns->pdata[i], name, 0, NULL))
            return true;
    }
    return !trace_text_is_filtered(text);
}

const struct frame_text *trace_text_of_frame(struct trace_text *text, const struct frame *frame)
{
    struct frame_text *known = g_hash_table_lookup(text->frames, frame);

    if (known)
        return known;
    if (g_hash_table_size(text->frames) == MAX_KNOWN_FRAMES)
        g_hash_table_remove_all(text->frames);

    g_autofree char *file = text_printable(frame->function->file);
    known = g_new(struct frame_text, 1);
    *known = (struct frame_text){
        .name = text_printable(frame->function->name),
        .place = frame->line ? g_strdup_printf("%s:%d", file, frame->line) : g_strdup(file),
        .matches = matches(text, frame->function->name),
    };
    g_hash_table_insert(text->frames, (void *)frame_ref(frame), known);
    return known;
}

static void describe_thread(struct trace_text *text, const struct trace_event *event)
{
    const char *label = labels_find(event->labels, "thread");
    g_autofree char *name = text_printable(label ? label : "-");
    g_autofree char *ids = g_strdup_printf("%u/%u", event->pid, event->tid);

    labels_unref(text->labels);
    text->labels = labels_ref(event->labels);
    text->tid = event->tid;
    g_string_printf(text->thread, "%-15s %-10s ", ids, name);
}

void trace_text_append_origin(struct trace_text *text, const struct trace_event *event,
                              GString *lines)
{
    const int64_t epoch_ns = event->time_ns + text->epoch_offset_ns;
    const time_t second = epoch_ns / NS_PER_SECOND;
    char time[32];

    if (second != text->second) {
        struct tm local;
        strftime(text->clock, sizeof(text->clock), "%T", localtime_r(&second, &local));
        text->second = second;
    }
    if (event->tid != text->tid || event->labels != text->labels)
        describe_thread(text, event);
    snprintf(time, sizeof(time), "%s.%06d ", text->clock, (int)(epoch_ns % NS_PER_SECOND / 1000));
    g_string_append(lines, time);
    g_string_append_len(lines, text->thread->str, (gssize)text->thread->len);
}

// In integers, and without g_string_append_printf(), because every other line has one.
void trace_text_append_duration(int64_t duration_ns, GString *lines)
{
    const bool is_long = duration_ns >= NS_PER_SECOND;
    const int64_t thousandths = duration_ns / (is_long ? NS_PER_MS : 1000);
    char text[32];

    if (duration_ns < NS_PER_MS)
        snprintf(text, sizeof(text), "%d.%d us", (int)thousandths, (int)(duration_ns / 100 % 10));
    else
        snprintf(text, sizeof(text), "%" PRId64 ".%03d %s", thousandths / 1000,
                 (int)(thousandths % 1000), is_long ? "s" : "ms");
    g_string_append(lines, text);
}
