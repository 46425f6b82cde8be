#include "parse.h"

#include <math.h>
#include <string.h>

#include "clock.h"
#include "error.h"

#define DIGITS        "0123456789"
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR   (60 * NS_PER_MINUTE)
#define NS_PER_DAY    (24 * NS_PER_HOUR)
// Far from overflow, even when added to a clock.
#define MAX_DURATION_NS  (3650 * NS_PER_DAY)
#define MAX_UNIX_SECONDS 9e9 // in nanoseconds it still fits
#define MAX_SIZE         1e18

static const struct unit {
    const char *names[6]; // NULL-terminated
    int64_t ns;
} units[] = {
    {{"ms", "msec"}, NS_PER_MS},
    {{"s", "sec", "secs", "second", "seconds"}, NS_PER_SECOND},
    {{"m", "min", "mins", "minute", "minutes"}, NS_PER_MINUTE},
    {{"h", "hr", "hrs", "hour", "hours"}, NS_PER_HOUR},
    {{"d", "day", "days"}, NS_PER_DAY},
};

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

bool parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    const char *fault = NULL;
    double total_ns = 0;

    if (!scan_duration(text, &total_ns))
        fault = "is not a duration; write it like 30, 1.5, 500ms, 2m or 1h30m";
    else if (total_ns < 1)
        fault = "is no time at all; give a duration above zero";
    else if (total_ns > (double)MAX_DURATION_NS)
        fault = "is too long a duration";

    if (fault) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' %s", text, fault);
        return false;
    }
    *duration_ns = llround(total_ns);
    return true;
}

// A `+` in a URL arrives as a space, and RFC 3339 allows one for the `T`. Without a zone, it is
// UTC.
static bool scan_date(const char *text, double *seconds)
{
    g_autofree char *date = g_strstrip(g_ascii_strup(text, -1));
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    const size_t day_size = strlen("2026-12-25");

    if (strlen(date) > day_size && date[day_size] == ' ')
        date[day_size] = 'T';
    g_autofree char *whole =
        g_strconcat(g_strdelimit(date, " ", '+'), strchr(date, 'T') ? "" : "T00:00:00", NULL);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, utc);
    if (time)
        *seconds = (double)g_date_time_to_unix(time) + g_date_time_get_microsecond(time) / 1e6;
    return time != NULL;
}

static bool scan_time(const char *text, double now_seconds, double *seconds)
{
    const char *cursor = text;
    double ago_ns = 0;

    if (g_ascii_strncasecmp(text, "now", strlen("now")) == 0)
        cursor += strlen("now");
    if ((cursor > text && !*cursor) || (*cursor == '-' && scan_duration(cursor + 1, &ago_ns))) {
        *seconds = now_seconds - ago_ns / NS_PER_SECOND;
        return true;
    }
    return (cursor == text && scan_number(&cursor, seconds) && !*cursor) ||
           scan_date(text, seconds);
}

bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms, GError **error)
{
    double seconds = 0;

    if (!scan_time(text, (double)now_ms / 1000, &seconds))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a time; write it like 2026-12-25T03:12:00Z, 1798168320 or -15m",
                    text);
    else if (seconds > MAX_UNIX_SECONDS)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is too far ahead; a number is Unix seconds, not milliseconds", text);
    else {
        *time_ms = llround(MAX(seconds, 0) * 1000);
        return true;
    }
    return false;
}

// 0 if it is no unit.
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    g_autofree char *name = g_strchomp(g_ascii_strdown(unit, -1));
    const char *prefix = *name ? strchr(prefixes, *name) : NULL;

    if (!prefix)
        return !*name || g_str_equal(name, "b");
    if (g_str_equal(name + 1, "b"))
        return pow(1000, (double)(prefix - prefixes + 1));
    return g_str_has_prefix("ib", name + 1) ? pow(1024, (double)(prefix - prefixes + 1)) : 0;
}

bool parse_size(const char *text, int64_t *bytes, GError **error)
{
    const char *cursor = text + strspn(text, " ");
    double number = 0;

    if (!scan_number(&cursor, &number) || unit_bytes(cursor) == 0 ||
        number * unit_bytes(cursor) > MAX_SIZE) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is not a size; write it like 500MiB or 2GB", text);
        return false;
    }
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
