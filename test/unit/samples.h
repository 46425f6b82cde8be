// Builds profiles from short descriptions.
#pragma once

#include "profile/profile.h"

#define TEST_PERIOD 1000

static inline struct profile *new_profile(void)
{
    return profile_new(&(struct profile_header){
        .type = &profile_types[PROFILE_CPU],
        .period = TEST_PERIOD,
        .time_ns = 1700000000000000000,
        .duration_ns = 5000,
    });
}

static inline const struct frame *new_frame(const char *name, int32_t line)
{
    const struct function *function = function_get(name, "app.rb", 1);
    const struct frame *frame = frame_get(function, line);

    function_unref(function);
    return frame;
}

static inline void add_frames(struct profile *profile, const struct frame *const *frames,
                              uint32_t depth, const struct labels *labels)
{
    profile_add(
        profile,
        &(struct sample){
            .count = 1, .weight = TEST_PERIOD, .labels = labels, .depth = depth, .frames = frames});
}

// `stack` is names joined by `|`, leaf first, all at `line`.
static inline void add_stack(struct profile *profile, const char *stack, int32_t line,
                             const char *pid)
{
    const struct label items[] = {{"pid", pid}, {"ruby", "3.4.1"}};
    g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    g_auto(GStrv) names = g_strsplit(stack, "|", -1);

    for (char **name = names; *name; name++)
        g_ptr_array_add(frames, (void *)new_frame(*name, line));
    add_frames(profile, (const struct frame *const *)frames->pdata, frames->len, labels);
}
