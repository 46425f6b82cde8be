#include "store/label_level.h"

#include "profile/profile.h"

static enum label_level last_level_with(const char *key)
{
    static const struct {
        const char *key;
        enum label_level level;
    } exceptions[] = {
        {"thread", LABELS_ALL},
        {"pid", LABELS_NO_THREAD},
        {"process", LABELS_NO_THREAD},
        {"pod", LABELS_NO_PROCESS},
        {"container_id", LABELS_NO_PROCESS},
        {"unit", LABELS_NO_PROCESS},
        {"gvl_holder", LABELS_NO_PROCESS},
        {"service", LABELS_ONLY_SERVICE},
        {PROFILE_BASE_LABEL, LABELS_NONE},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(exceptions); i++) {
        if (*key == *exceptions[i].key && g_str_equal(key, exceptions[i].key))
            return exceptions[i].level;
    }
    return LABELS_NO_INSTANCE;
}

const struct labels *label_level_apply(enum label_level level, const struct labels *labels)
{
    g_autofree struct label *kept = g_new(struct label, labels->count + 1);
    size_t count = 0;

    for (size_t i = 0; i < labels->count; i++) {
        if (last_level_with(labels->items[i].key) >= level)
            kept[count++] = labels->items[i];
    }
    return labels_get(kept, count);
}

enum label_level label_level_for(const struct label_filter *filter)
{
    enum label_level level = LABELS_NO_INSTANCE;

    for (size_t i = 0; filter && i < label_filter_count(filter); i++)
        level = MIN(level, last_level_with(label_filter_condition(filter, i)->key));
    return level;
}

const char *label_level_describe(enum label_level level)
{
    static const char *const texts[] = {
        [LABELS_NO_THREAD] = "the label thread",
        [LABELS_NO_PROCESS] = "the labels thread, pid and process",
        [LABELS_NO_INSTANCE] =
            "the labels thread, pid, process, pod, container_id, unit and gvl_holder",
        [LABELS_ONLY_SERVICE] = "all labels but service",
        [LABELS_NONE] = "all labels",
    };

    return texts[level];
}
