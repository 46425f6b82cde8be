#include "push/progress.h"

#include "base/error.h"
#include "base/json.h"

#define VERSION 1

static void owed_clear(void *item)
{
    const struct push_owed *owed = item;

    g_free(owed->service);
    g_array_unref(owed->gaps);
}

struct push_progress *push_progress_new(void)
{
    struct push_progress *progress = g_new0(struct push_progress, 1);

    progress->owed = g_array_new(FALSE, FALSE, sizeof(struct push_owed));
    g_array_set_clear_func(progress->owed, owed_clear);
    return progress;
}

void push_progress_free(struct push_progress *progress)
{
    if (!progress)
        return;
    g_array_unref(progress->owed);
    g_free(progress);
}

GArray *push_progress_add(struct push_progress *progress, enum profile_kind kind,
                          const char *service, const GArray *gaps)
{
    const struct push_owed owed = {kind, g_strdup(service), push_gaps_new()};

    g_array_append_val(progress->owed, owed);
    return gaps ? g_array_append_vals(owed.gaps, gaps->data, gaps->len) : owed.gaps;
}

static json_t *encode_owed(const struct push_owed *owed)
{
    json_t *gaps = json_array();

    for (guint i = 0; i < owed->gaps->len; i++) {
        const struct push_gap *gap = &g_array_index(owed->gaps, struct push_gap, i);

        json_array_append_new(
            gaps, json_pack("[IIII]", (json_int_t)gap->span.from_ms, (json_int_t)gap->span.to_ms,
                            (json_int_t)gap->done.rows, (json_int_t)gap->done.parts));
    }
    return json_pack("{ss ss* so}", "type", profile_types[owed->kind].name, "service",
                     owed->service, "gaps", gaps);
}

GBytes *push_progress_encode(const struct push_progress *progress)
{
    json_t *through = json_object();
    json_t *owed = json_array();

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (progress->through_ms[kind])
            json_object_set_new(through, profile_types[kind].name,
                                json_integer(progress->through_ms[kind]));
    }
    for (guint i = 0; i < progress->owed->len; i++)
        json_array_append_new(owed,
                              encode_owed(&g_array_index(progress->owed, struct push_owed, i)));
    return json_finish(
        json_pack("{si so so}", "version", VERSION, "through", through, "owed", owed),
        JSON_COMPACT);
}

// Any real time is far below the limit, which keeps sums of them from overflowing.
static bool is_time(json_int_t ms)
{
    return ms >= 0 && ms < INT64_MAX / 4;
}

static bool decode_gap(json_t *item, GArray *gaps)
{
    json_int_t from_ms, to_ms, rows, parts;

    if (json_unpack(item, "[IIII]", &from_ms, &to_ms, &rows, &parts) != 0 || !is_time(from_ms) ||
        !is_time(to_ms) || parts < 0 || parts > rows || rows > INT32_MAX)
        return false;
    push_gaps_add(gaps, (struct push_gap){{from_ms, to_ms}, {(uint32_t)rows, (uint32_t)parts}});
    return true;
}

static bool decode_owed(json_t *item, struct push_progress *progress)
{
    const char *name, *service = NULL;
    json_t *list;

    if (json_unpack(item, "{ss s?s so}", "type", &name, "service", &service, "gaps", &list) != 0 ||
        !json_is_array(list))
        return false;

    // A later release may have had further types.
    const struct profile_type *type = profile_type_find(name, NULL);
    GArray *gaps = type ? push_progress_add(progress, type->kind, service, NULL) : NULL;
    for (size_t i = 0; gaps && i < json_array_size(list); i++) {
        if (!decode_gap(json_array_get(list, i), gaps))
            return false;
    }
    return true;
}

static bool decode(json_t *root, struct push_progress *progress)
{
    int version;
    json_t *through, *owed;

    if (json_unpack(root, "{si so so}", "version", &version, "through", &through, "owed", &owed) !=
            0 ||
        version != VERSION || !json_is_object(through) || !json_is_array(owed))
        return false;
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        progress->through_ms[kind] =
            json_integer_value(json_object_get(through, profile_types[kind].name));
        if (!is_time(progress->through_ms[kind]))
            return false;
    }
    for (size_t i = 0; i < json_array_size(owed); i++) {
        if (!decode_owed(json_array_get(owed, i), progress))
            return false;
    }
    return true;
}

struct push_progress *push_progress_decode(GBytes *text, GError **error)
{
    json_t *root = json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
    struct push_progress *progress = push_progress_new();

    if (!root || !decode(root, progress)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged, or of another version");
        g_clear_pointer(&progress, push_progress_free);
    }
    json_decref(root);
    return progress;
}
