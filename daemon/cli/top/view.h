// What `top` shows: the last seconds as a table.
#pragma once

#include "profile/ranking.h"

#define TOP_TITLE_ROW 3 // of the columns' titles

struct top_view {
    GQueue windows; // of struct profile, oldest first
    enum ranking_key key;
    bool sorts_by_total;
    bool is_paused;
};

// Takes the profile.
void top_view_add(struct top_view *view, struct profile *window);
void top_view_clear(struct top_view *view);
// Returns whether the key changed anything.
bool top_view_press(struct top_view *view, char key);
// A new string of at most `rows` lines. It needs a window. `width` is 0 outside a terminal.
char *top_view_render(const struct top_view *view, guint rows, guint width);
