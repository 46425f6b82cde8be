#include "profile/basis.h"

#include <inttypes.h>
#include <string.h>

#define GROUP_DIGITS 3
#define BASE         "base: "
#define REQUESTS     "requests and jobs: "

char *basis_describe(const struct profile *profile, bool of_base)
{
    int64_t observations = 0;
    bool has_estimate = false;
    bool has_exact = false;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);

        if ((profile_is_comparison(profile) && profile_row_is_base(row)) != of_base)
            continue;
        observations += row->observations;
        has_estimate |= row->is_estimate;
        has_exact |= !row->is_estimate;
    }
    if (!has_estimate)
        return NULL;

    g_autoptr(GString) number = g_string_new(NULL);
    g_string_printf(number, "%" PRId64, observations);
    for (gssize at = (gssize)number->len - GROUP_DIGITS; at > 0; at -= GROUP_DIGITS)
        g_string_insert_c(number, at, ',');
    return g_strdup_printf("%sestimated from %s sample%s", has_exact ? "partly " : "", number->str,
                           observations == 1 ? "" : "s");
}

GPtrArray *basis_and_comments(const struct profile *profile)
{
    const GPtrArray *comments = profile_comments(profile);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    char *own = basis_describe(profile, false);
    g_autofree char *base = basis_describe(profile, true);

    if (own)
        g_ptr_array_add(lines, own);
    if (base)
        g_ptr_array_add(lines, g_strconcat(BASE, base, NULL));
    for (int of_base = 0; of_base <= 1; of_base++) {
        if (profile_extent(profile, EXTENT_REQUESTS, of_base))
            g_ptr_array_add(lines,
                            g_strdup_printf("%s" REQUESTS "%" PRId64, of_base ? BASE : "",
                                            profile_extent(profile, EXTENT_REQUESTS, of_base)));
    }
    for (guint i = 0; i < comments->len; i++)
        g_ptr_array_add(lines, g_strdup(comments->pdata[i]));
    return lines;
}

bool basis_is_comment(const char *comment)
{
    return strstr(comment, "estimated from ") &&
           g_regex_match_simple("^(base: )?(partly )?estimated from [0-9,]+ samples?$", comment,
                                G_REGEX_RAW, 0);
}

int64_t basis_read_requests(const char *comment, bool of_base)
{
    const char *start = of_base ? BASE REQUESTS : REQUESTS;
    gint64 count;

    return g_str_has_prefix(comment, start) && g_ascii_string_to_signed(comment + strlen(start), 10,
                                                                        1, G_MAXINT64, &count, NULL)
               ? count
               : 0;
}
