// What flame graphs call each origin. The style sheets in web/ give each key its colour.
#pragma once

#include "profile/origin.h"

struct legend_entry {
    const char *key;
    const char *title;
};

static const struct legend_entry legend[] = {
    [ORIGIN_APP] = {"app", "App"},           [ORIGIN_GEM] = {"gem", "Gems"},
    [ORIGIN_RUBY] = {"ruby", "Ruby itself"}, [ORIGIN_GC] = {"gc", "GC"},
    [ORIGIN_NATIVE] = {"native", "Native"},  [ORIGIN_KERNEL] = {"kernel", "Kernel"},
    [ORIGIN_NONE] = {"other", "Other"},
};
