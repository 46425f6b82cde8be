// Takes the figures of each window, as they are at its end. One thread at a time may use it.
#pragma once

#include "collect/memory_meter.h"
#include "profile/figures.h"

struct figure_reader;

// The first window starts now.
struct figure_reader *figure_reader_new(struct sampler *sampler, struct memory_meter *meter);
void figure_reader_free(struct figure_reader *reader);
// Of the window that has lasted so long. With `is_closed`, the next one starts now.
struct figures *figure_reader_read(struct figure_reader *reader, int64_t length_ms, bool is_closed);
