// Requests and jobs: counts each, and gives a slow one a wall profile of its own.
#include "sampler/source.h"

static void *create(const struct source_context *context G_GNUC_UNUSED)
{
    return NULL;
}

static void destroy(void *state G_GNUC_UNUSED)
{
}

static int64_t update(void *state G_GNUC_UNUSED, struct turn *turn G_GNUC_UNUSED)
{
    return INT64_MAX;
}

static struct type_support support(const struct target *target G_GNUC_UNUSED,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    return (struct type_support){.obstacle = "requests are not watched"};
}

const struct source requests_source = {"requests", create, destroy, update, support, .load = NULL};
