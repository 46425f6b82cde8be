// A terminal taken over for a live display, and given back as it was.
#pragma once

#include <stdbool.h>

#include <glib.h>

struct screen;

// NULL unless standard output is a terminal that can be steered.
struct screen *screen_open(void);
void screen_close(struct screen *screen);

// Whether its size has changed since the last call.
bool screen_was_resized(struct screen *screen);
guint screen_rows(const struct screen *screen);
guint screen_columns(const struct screen *screen);
// Shows as much of the printable lines as fits, with the one at `highlighted` reversed.
bool screen_show(const struct screen *screen, const char *lines, guint highlighted);
// 0 if none was pressed.
char screen_read_key(const struct screen *screen);
