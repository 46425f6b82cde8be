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
#define MAX_DURATION_NS (3650 * NS_PER_DAY)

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
