#include "profile/service_coverage.h"

#include "base/memory_budget.h"

#define ALL_METHODS  100000
#define MAX_SERVICES 1000
#define KEPT_SECONDS (INT64_C(7) * 86400)

GHashTable *service_coverage_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)coverage_free);
}

struct coverage *service_coverage_get(GHashTable *services, const char *service)
{
    struct coverage *coverage = g_hash_table_lookup(services, service);

    if (!coverage) {
        coverage = coverage_new((uint32_t)(SERVICE_MAX_METHODS * memory_budget_scale()));
        g_hash_table_insert(services, g_strdup(service), coverage);
    }
    return coverage;
}

const char *service_coverage_oldest(GHashTable *services)
{
    const char *oldest = NULL;
    int64_t until = INT64_MAX;
    GHashTableIter each;

    g_hash_table_iter_init(&each, services);
    for (void *name, *item; g_hash_table_iter_next(&each, &name, &item);) {
        if (((const struct coverage *)item)->until < until) {
            until = ((const struct coverage *)item)->until;
            oldest = name;
        }
    }
    return oldest;
}

void service_coverage_trim(GHashTable *services)
{
    GHashTableIter each;
    double methods = 0;

    g_hash_table_iter_init(&each, services);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct coverage *coverage = item;

        coverage_forget_unran_before(coverage, coverage->until - KEPT_SECONDS);
        methods += coverage->count;
    }
    while (methods > ALL_METHODS * memory_budget_scale() ||
           g_hash_table_size(services) > MAX_SERVICES) {
        const char *oldest = service_coverage_oldest(services);

        methods -= service_coverage_get(services, oldest)->count;
        g_hash_table_remove(services, oldest);
    }
}
