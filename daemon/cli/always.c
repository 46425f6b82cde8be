#include "cli/always.h"

#include "log.h"

struct always {
    struct sampler *sampler;
    struct subscription *subscriptions[PROFILE_TYPE_COUNT];
};

static bool add_types(const char *list, struct always_types *types, GError **error)
{
    g_auto(GStrv) names = g_strsplit_set(list, ", ", -1);
    bool has_name = false;

    for (char **name = names; *name; name++) {
        if (!**name)
            continue;

        const struct profile_type *type = profile_type_find(*name, error);
        if (!type)
            return false;
        types->has[type->kind] = true;
        has_name = true;
    }
    // An empty list fails as an unknown type does, with the choices.
    return has_name || profile_type_find(list, error);
}

bool always_parse(char *const *lists, struct always_types *types, GError **error)
{
    for (; lists && *lists; lists++) {
        if (!add_types(*lists, types, error))
            return false;
    }
    return true;
}

static void discard(G_GNUC_UNUSED const struct sample *sample, G_GNUC_UNUSED void *data)
{
}

struct always *always_start(struct sampler *sampler, const struct always_types *types)
{
    struct always *always = g_new0(struct always, 1);

    always->sampler = sampler;
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (!types->has[kind] || kind == PROFILE_CPU) // its timers run anyway
            continue;

        const struct interest interest = {
            .kind = kind, .duration_ns = INT64_MAX, .deliver = discard};
        int64_t from_ns = 0;
        always->subscriptions[kind] = sampler_subscribe(sampler, &interest, &from_ns);

        g_autofree char *refusal = sampler_refusal(sampler, always->subscriptions[kind]);
        if (refusal)
            log_line("warning: --always %s: %s", profile_types[kind].name, refusal);
    }
    return always;
}

void always_stop(struct always *always)
{
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (!always->subscriptions[kind])
            continue;

        struct outcome outcome = sampler_unsubscribe(always->sampler, always->subscriptions[kind]);
        outcome_clear(&outcome);
    }
    g_free(always);
}
