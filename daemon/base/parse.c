#include "base/parse.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"

#define DIGITS        "0123456789"
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR   (60 * NS_PER_MINUTE)
#define NS_PER_DAY    (24 * NS_PER_HOUR)
// Far from overflow, even when added to a clock.
#define MAX_DURATION_NS  (3650 * NS_PER_DAY)
#define MAX_UNIX_SECONDS 9e9 // in nanoseconds it still fits
// In 2001. A smaller number is more likely a year, a time of day or an age.
#define MIN_UNIX_SECONDS 1e9
#define MAX_SIZE         1e18
// Up to so many, `6m` of history is as likely months as minutes.
#define MAX_LIKELY_MONTHS 24

static const struct unit {
    const char *names[6]; // NULL-terminated
    int64_t ns;
} units[] = {
    {{"ms", "msec"}, NS_PER_MS},
    {{"s", "sec", "secs", "second", "seconds"}, NS_PER_SECOND},
    {{"m", "min", "mins", "minute", "minutes"}, NS_PER_MINUTE},
    {{"h", "hr", "hrs", "hour", "hours"}, NS_PER_HOUR},
    {{"d", "day", "days"}, NS_PER_DAY},
    {{"w", "wk", "wks", "week", "weeks"}, 7 * NS_PER_DAY},
    {{"y", "yr", "yrs", "year", "years"}, 365 * NS_PER_DAY},
};

GStrv parse_list(const char *text, const char *separators)
{
    const bool is_of_words = strchr(separators, ' ') != NULL;
    GStrv items = g_strsplit_set(text, separators, -1);
    size_t count = 0;

    for (char **item = items; *item; item++) {
        if (is_of_words && !**item)
            g_free(*item);
        else
            items[count++] = is_of_words ? *item : g_strstrip(*item);
    }
    items[count] = NULL;
    return items;
}

// Plain decimals only: strtod() alone would take signs, hexadecimal, exponents and "inf".
static bool scan_number(const char **cursor, double *number)
{
    const size_t length = strspn(*cursor, DIGITS ".");
    g_autofree char *text = g_strndup(*cursor, length);
    char *end = NULL;

    *number = g_ascii_strtod(text, &end);
    *cursor += length;
    *cursor += strspn(*cursor, " ");
    return length > 0 && *end == '\0';
}

// 0 if there is no unit here.
static int64_t scan_unit_ns(const char **cursor)
{
    const char *start = *cursor;

    while (g_ascii_isalpha(**cursor))
        (*cursor)++;

    g_autofree char *name = g_ascii_strdown(start, *cursor - start);
    *cursor += strspn(*cursor, " ");
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_strv_contains(units[i].names, name))
            return units[i].ns;
    }
    return 0;
}

static bool scan_duration(const char *cursor, double *total_ns)
{
    bool is_first = true;

    cursor += strspn(cursor, " ");
    do {
        double number = 0;
        if (!scan_number(&cursor, &number))
            return false;

        // Only a lone number is seconds: `1h30` more likely means minutes.
        const int64_t unit_ns = is_first && !*cursor ? NS_PER_SECOND : scan_unit_ns(&cursor);
        if (unit_ns == 0)
            return false;
        *total_ns += number * (double)unit_ns;
        is_first = false;
    } while (*cursor);
    return true;
}

static bool refuse(const char *text, const char *fault, GError **error)
{
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' %s", text, fault);
    return false;
}

static bool read_duration(const char *text, const char *if_malformed, int64_t *duration_ns,
                          GError **error)
{
    double total_ns = 0;

    if (!scan_duration(text, &total_ns))
        return refuse(text, if_malformed, error);
    if (total_ns < 1)
        return refuse(text, "is no time at all; give a duration above zero", error);
    if (total_ns > (double)MAX_DURATION_NS)
        return refuse(text, "is too long a duration", error);
    *duration_ns = llround(total_ns);
    return true;
}

bool parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    return read_duration(text, "is not a duration; write it like 30, 1.5, 500ms, 2m or 1h30m",
                         duration_ns, error);
}

// Grafana and systemd read `M` as months. After hours, it can only be minutes.
static bool may_be_months(const char *text)
{
    return g_regex_match_simple("^[^hH]*[0-9. ]M(?![A-Za-z])", text, G_REGEX_RAW, 0);
}

#define MINUTES_OR_MONTHS "could be minutes or months; write it like 3min or 90d"

bool parse_age(const char *text, int64_t *age_ns, GError **error)
{
    return may_be_months(text) ? refuse(text, MINUTES_OR_MONTHS, error)
                               : parse_duration(text, age_ns, error);
}

bool parse_retention(const char *text, int64_t *retention_ns, GError **error)
{
    g_autofree char *bare = g_strstrip(g_strdup(text));
    const char *unit = bare;
    double number = 0;
    const bool has_number = scan_number(&unit, &number);

    if (has_number && !*unit)
        return refuse(text, "has no unit; write it like 7d, 36h or 2w", error);
    if (may_be_months(bare) ||
        (has_number && g_str_equal(unit, "m") && number <= MAX_LIKELY_MONTHS))
        return refuse(text, MINUTES_OR_MONTHS, error);
    return read_duration(bare, "is not a duration; write it like 7d, 36h or 2w, and months as days",
                         retention_ns, error);
}

// ISO 8601, with or without its punctuation. A `+` in a URL arrives as a space. Without a zone, it
// is UTC.
static bool scan_date(const char *text, double *seconds)
{
    g_autoptr(GRegex) form = g_regex_new(
        "^(\\d{4})-?(\\d\\d)-?(\\d\\d)(?:[T ]?(\\d\\d):?(\\d\\d)(?::?(\\d\\d(?:[.,]\\d+)?))?"
        "(Z|[-+ ]\\d\\d(?::?\\d\\d)?)?)?$",
        G_REGEX_RAW, 0, NULL);
    g_autofree char *upper = g_ascii_strup(text, -1);
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(form, upper, 0, &match))
        return false;

    const char *parts[] = {NULL, NULL, NULL, "00", "00", "00", "Z"};
    g_auto(GStrv) given = g_match_info_fetch_all(match);
    for (size_t i = 0; given[i + 1]; i++) {
        if (*given[i + 1])
            parts[i] = g_strdelimit(given[i + 1], " ", '+');
    }

    g_autofree char *whole = g_strdup_printf("%s-%s-%sT%s:%s:%s%s", parts[0], parts[1], parts[2],
                                             parts[3], parts[4], parts[5], parts[6]);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, NULL);
    if (time)
        *seconds = (double)g_date_time_to_unix(time) + g_date_time_get_microsecond(time) / 1e6;
    return time != NULL;
}

// Ten digits can be Unix seconds, YYYYMMDDHH or YYMMDDHHMM.
static bool may_be_date(const char *digits)
{
    g_autofree char *with_minutes = g_strconcat(digits, "00", NULL);
    g_autofree char *with_century = g_strconcat("20", digits, NULL);
    double seconds;

    return scan_date(with_minutes, &seconds) || scan_date(with_century, &seconds);
}

#define TIME_FORMS "write it like 2026-12-25T03:12:00Z, 1798168320 or -15m"

// NULL if the number can be taken for Unix seconds. One digit is the usual way to say "always".
static const char *doubt_number(const char *text, double number, double now_seconds)
{
    const double oldest = MIN(MIN_UNIX_SECONDS, now_seconds - (double)MAX_DURATION_NS / 1e9);

    if (number > MAX_UNIX_SECONDS)
        return "is too far ahead; a number is Unix seconds, not milliseconds";
    if ((number >= 10 && number < oldest) ||
        (number > now_seconds + (double)NS_PER_DAY / 1e9 && may_be_date(text)))
        return "could be Unix seconds or part of a date or time; " TIME_FORMS;
    return NULL;
}

// Returns what is wrong, or NULL.
static const char *scan_time(const char *text, double now_seconds, double *seconds)
{
    const char *cursor = text;
    double ago_ns = 0;

    if (g_ascii_strncasecmp(text, "now", strlen("now")) == 0)
        cursor += strlen("now");
    if ((cursor > text && !*cursor) || (*cursor == '-' && scan_duration(cursor + 1, &ago_ns))) {
        *seconds = now_seconds - ago_ns / NS_PER_SECOND;
        return may_be_months(cursor) ? MINUTES_OR_MONTHS : NULL;
    }

    double number = 0;
    const bool is_number = cursor == text && scan_number(&cursor, &number) && !*cursor;
    if (scan_date(text, seconds) && (!is_number || g_str_has_prefix(text, "20")))
        return *seconds > MAX_UNIX_SECONDS ? "is too far ahead" : NULL;
    *seconds = number;
    return is_number ? doubt_number(text, number, now_seconds) : "is not a time; " TIME_FORMS;
}

bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms, GError **error)
{
    g_autofree char *bare = g_strstrip(g_strdup(text));
    double seconds = 0;
    const char *fault = scan_time(bare, (double)now_ms / 1000, &seconds);

    if (fault)
        return refuse(text, fault, error);
    *time_ms = llround(MAX(seconds, 0) * 1000);
    return true;
}

// 0 if it is no unit.
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    g_autofree char *name = g_strchomp(g_ascii_strdown(unit, -1));
    const char *prefix = *name ? strchr(prefixes, *name) : NULL;

    if (!prefix)
        return g_str_equal(name, "b");
    if (g_str_equal(name + 1, "b"))
        return pow(1000, (double)(prefix - prefixes + 1));
    return g_str_has_prefix("ib", name + 1) ? pow(1024, (double)(prefix - prefixes + 1)) : 0;
}

bool parse_size(const char *text, int64_t *bytes, GError **error)
{
    const char *cursor = text + strspn(text, " ");
    double number = 0;
    const bool has_number = scan_number(&cursor, &number);

    if (has_number && !*cursor)
        return refuse(text, "has no unit; write it like 500MiB or 2GB", error);
    if (!has_number || unit_bytes(cursor) == 0 || number * unit_bytes(cursor) > MAX_SIZE)
        return refuse(text, "is not a size; write it like 500MiB or 2GB", error);
    *bytes = llround(number * unit_bytes(cursor));
    return true;
}

bool parse_pid(const char *text, pid_t *pid, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(text, 10, 1, INT32_MAX, &number, NULL)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a process id, which is a number above zero", text);
        return false;
    }
    *pid = (pid_t)number;
    return true;
}

bool parse_percentage(const char *text, double *share, GError **error)
{
    const char *cursor = text + strspn(text, " ");
    double percent = 0;

    if (!scan_number(&cursor, &percent) || (*cursor && !g_str_equal(cursor, "%")) || percent <= 0 ||
        percent > 100) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a percentage above 0 and at most 100; write it like 2%% or 0.5%%",
                    text);
        return false;
    }
    *share = percent / 100;
    return true;
}

bool parse_boolean(const char *text, bool *value, GError **error)
{
    static const char *const yes[] = {"1", "true", "yes", NULL};
    static const char *const no[] = {"0", "false", "no", NULL};
    g_autofree char *word = g_ascii_strdown(text, -1);

    if (!g_strv_contains(yes, word) && !g_strv_contains(no, word)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is neither yes nor no; write 1, true or yes, or 0, false or no", text);
        return false;
    }
    *value = g_strv_contains(yes, word);
    return true;
}
