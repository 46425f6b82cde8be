// Which labels are pushed: --label adds some, and --push-drop-label leaves some out.
#pragma once

#include <stdbool.h>

#include "profile/labels.h"

struct push_labelling {
    const struct labels *added; // to every series
    GStrv dropped;              // from every sample
};

// Each argument holds lists with commas, and may be NULL. Fails with ERROR_USAGE.
struct push_labelling *push_labelling_new(char *const *added, char *const *dropped, GError **error);
void push_labelling_free(struct push_labelling *labelling);

// The name that a sample with these labels is pushed under.
const char *push_labelling_service(const struct push_labelling *labelling,
                                   const struct labels *own);

typedef struct push_labelling push_labelling_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(push_labelling_t, push_labelling_free)
