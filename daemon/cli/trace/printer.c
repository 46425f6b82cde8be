#include "cli/trace/printer.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"

// The command may share our pipe, and only a write of up to PIPE_BUF stays in one piece.
#define FLUSH_SIZE (PIPE_BUF - 512)

struct trace_printer {
    struct trace_printer_options options;
    struct trace_queue *queue;
    GThread *thread;
    atomic_uint_fast64_t events;
    atomic_int write_errno;
    // The printing thread's, while it runs.
    void *state;
    GString *lines;
    bool showed_any;
};

static void flush(struct trace_printer *printer)
{
    g_autoptr(GBytes) content = g_bytes_new_static(printer->lines->str, printer->lines->len);

    if (!printer->write_errno && !file_write_all(STDOUT_FILENO, content))
        printer->write_errno = errno;
    g_string_truncate(printer->lines, 0);
}

static void print_event(struct trace_printer *printer, const struct trace_event *event)
{
    const struct trace_printer_options *options = &printer->options;
    GString *lines = printer->lines;

    if (event->dropped_before > 0)
        g_string_append_printf(lines, "... %" PRIu64 " events dropped\n", event->dropped_before);
    if (trace_sources_admit(options->sources, (pid_t)event->pid))
        options->view->print(printer->state, options->text, event, lines);
    if (!printer->showed_any && lines->len > 0) {
        g_string_prepend(lines, options->view->heading);
        printer->showed_any = true;
    }
    if (lines->len >= FLUSH_SIZE)
        flush(printer);
}

static void *print_events(void *data)
{
    struct trace_printer *printer = data;

    for (const GArray *events; (events = trace_queue_take(printer->queue));) {
        for (guint i = 0; i < events->len && !printer->write_errno; i++)
            print_event(printer, &g_array_index(events, struct trace_event, i));
        flush(printer);
    }
    return NULL;
}

struct trace_printer *trace_printer_start(const struct trace_printer_options *options)
{
    struct trace_printer *printer = g_new0(struct trace_printer, 1);

    printer->options = *options;
    printer->queue = trace_queue_new();
    printer->state = options->view->new_state();
    printer->lines = g_string_new(NULL);
    printer->thread = g_thread_new("printer", print_events, printer);
    return printer;
}

// Markers have no file, and C methods no line.
static void find_cause(const struct sample *sample, struct trace_event *event)
{
    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct frame *frame = sample->frames[i];
        if (!event->method &&
            (*frame->function->file || g_str_equal(frame->function->name, FRAME_UNKNOWN)))
            event->method = frame;
        if (frame->line != 0) {
            event->place = frame == event->method ? NULL : frame;
            return;
        }
    }
}

void trace_printer_deliver(const struct sample *sample, void *printer)
{
    struct trace_printer *self = printer;
    struct trace_event event = {
        .time_ns = sample->time_ns,
        .count = sample->count,
        .weight = sample->weight,
        .pid = sample->pid,
        .tid = sample->tid,
        .labels = sample->labels,
    };

    if (sample->step) {
        event.method = sample->frames[0];
        event.step = *sample->step;
    } else {
        find_cause(sample, &event);
    }
    trace_queue_push(self->queue, &event);
    atomic_fetch_add_explicit(&self->events, 1, memory_order_relaxed);
}

bool trace_printer_is_behind(void *printer)
{
    return trace_queue_is_half_full(((struct trace_printer *)printer)->queue);
}

bool trace_printer_has_events(const struct trace_printer *printer)
{
    return printer->events > 0;
}

bool trace_printer_has_failed(const struct trace_printer *printer)
{
    return printer->write_errno != 0;
}

struct trace_tally trace_printer_finish(struct trace_printer *printer, bool concludes)
{
    const struct trace_view *view = printer->options.view;

    trace_queue_close(printer->queue);
    g_thread_join(printer->thread);
    if (concludes && view->conclude)
        view->conclude(printer->state, printer->lines);
    flush(printer);

    const struct trace_tally tally = {
        .events = printer->events,
        .dropped = trace_queue_dropped(printer->queue),
        .showed_any = printer->showed_any,
        .write_errno = printer->write_errno,
    };
    view->free_state(printer->state);
    g_string_free(printer->lines, TRUE);
    trace_queue_free(printer->queue);
    g_free(printer);
    return tally;
}
