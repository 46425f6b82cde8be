#include "push/scrape.h"

#include "format/encoders.h"
#include "format/gzip.h"
#include "push/server_limits.h"

// A scraper's store makes a series of each set of labels.
static const char *const never_scraped[] = {"pid", "process", "thread", "peer", NULL};

// In the order in which they are given up.
static const char *const *const spare_labels[] = {
    (const char *const[]){"gvl_holder", "feature", NULL},
    (const char *const[]){"container_id", "pod", NULL},
    (const char *const[]){"endpoint", NULL},
    (const char *const[]){"class", "unit", "container", "namespace", "ruby", "jit", "version",
                          NULL},
    (const char *const[]){"service", NULL},
};

static guint count_label_sets(const struct profile *profile)
{
    g_autoptr(GHashTable) sets = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < profile_row_count(profile); i++)
        g_hash_table_add(sets, (void *)profile_row(profile, i)->labels);
    return g_hash_table_size(sets);
}

static bool has_label(const struct profile *profile, const char *key)
{
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        if (labels_find(profile_row(profile, i)->labels, key))
            return true;
    }
    return false;
}

static void limit_label_sets(struct profile *profile, size_t most)
{
    for (size_t i = 0; i < G_N_ELEMENTS(spare_labels) && count_label_sets(profile) > most; i++) {
        for (const char *const *key = spare_labels[i]; *key; key++) {
            if (has_label(profile, *key))
                profile_add_comment(profile, "to fit a scraper's limits, the label %s is left out",
                                    *key);
        }
        profile_drop_labels(profile, spare_labels[i]);
    }
}

// How many rows like its own would fit: all of them, if it does.
static size_t count_fitting_rows(const struct profile *profile)
{
    const size_t rows = profile_row_count(profile);

    if (rows > PYROSCOPE_MAX_SAMPLES)
        return PYROSCOPE_MAX_SAMPLES;

    g_autoptr(GBytes) pprof =
        pprof_encode(profile, &(struct format_options){.audience = AUDIENCE_SCRAPER});
    const double share = PYROSCOPE_MAX_SIZE / (double)gzip_expanded_size(pprof);
    // A tenth less than in proportion, since the names hardly shrink.
    return share >= 1 ? rows : (size_t)(0.9 * share * (double)rows);
}

void scrape_fit(struct profile *profile)
{
    size_t all = 0;

    profile_drop_labels(profile, never_scraped);
    limit_label_sets(profile, PYROSCOPE_MAX_LABEL_SETS);
    for (size_t most = profile_row_count(profile); most > 1;) {
        const size_t fitting = count_fitting_rows(profile);

        if (fitting == profile_row_count(profile))
            break;
        most = CLAMP(fitting, 1, most * 9 / 10);
        // Each set keeps a row, however light it is, and those must not crowd out the rest.
        limit_label_sets(profile, most / 2);
        all = MAX(all, profile_row_count(profile));
        profile_thin(profile, (uint32_t)most);
    }
    if (all > profile_row_count(profile))
        profile_add_comment(profile,
                            "to fit a scraper's limits, %zu stacks that were drawn at random stand "
                            "for all %zu; totals are exact, and /profile has every stack",
                            profile_row_count(profile), all);
}
