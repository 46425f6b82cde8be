// Prints a trace on standard output, from a thread of its own: a slow reader holds up nothing else.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/trace/sources.h"
#include "cli/trace/view.h"

struct trace_printer_options {
    const struct trace_view *view;
    struct trace_text *text;
    struct trace_sources *sources;
};

struct trace_tally {
    uint64_t events;
    uint64_t dropped;
    bool showed_any;
    int write_errno; // 0 if all was written
};

struct trace_printer;

struct trace_printer *trace_printer_start(const struct trace_printer_options *options);
// A `sample_fn`.
void trace_printer_deliver(const struct sample *sample, void *printer);
bool trace_printer_is_behind(void *printer);
bool trace_printer_has_events(const struct trace_printer *printer);
bool trace_printer_has_failed(const struct trace_printer *printer);
// Prints what is still queued and, if it `concludes`, the view's last lines. Frees the printer.
struct trace_tally trace_printer_finish(struct trace_printer *printer, bool concludes);
