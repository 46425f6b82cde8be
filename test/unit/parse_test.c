#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "http/listener.h"
#include "unit.h"

static void assert_usage_error(bool is_accepted, GError **error, const char *text)
{
    if (is_accepted)
        fail_msg("'%s' was accepted", text);
    assert_true(g_error_matches(*error, RBLOUPE_ERROR, ERROR_USAGE));
    g_clear_error(error);
}

static void durations_are_read_as_people_type_them(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"30", 30000},      {"30s", 30000}, {"1.5", 1500},       {".5", 500},  {"2M", 120000},
        {"1h30m", 5400000}, {"250ms", 250}, {"1 min 5s", 65000}, {"0.1", 100}, {"1d", 86400000},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t duration_ns = 0;
        assert_true(parse_duration(cases[i].text, &duration_ns, NULL));
        assert_int_equal(duration_ns, cases[i].ms * NS_PER_MS);
    }
}

static void bad_durations_are_refused(G_GNUC_UNUSED void **state)
{
    const char *const cases[] = {"",     "0",     "0s",  "-1",  "s",
                                 ".",    "1.2.3", "1e3", "nan", "0x10",
                                 "1h30", "5 5",   "3ly", "1,",  "99999999999999999999"};
    GError *error = NULL;
    int64_t duration_ns = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_usage_error(parse_duration(cases[i], &duration_ns, &error), &error, cases[i]);
}

static void a_retention_needs_a_unit_that_is_beyond_doubt(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *text;
        int64_t minutes;
    } cases[] = {
        {"7d", 10080}, {"7 Days\r", 10080}, {"1w", 10080}, {"2 weeks", 20160}, {"1y", 525600},
        {"3min", 3},   {"3MIN", 3},         {"90m", 90},   {"1H30M", 90},      {"5m0s", 5},
    };
    const char *const bad[] = {"",    "7",  " 7 ", "604800", "1.5",  "3M",  "3 M",  "90M",
                               "3.M", "6m", "24m", "1y6M",   "3M2d", "3mo", "1d12", "0d"};
    GError *error = NULL;
    int64_t ns = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(parse_retention(cases[i].text, &ns, NULL));
        assert_int_equal(ns, cases[i].minutes * 60 * NS_PER_SECOND);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_usage_error(parse_retention(bad[i], &ns, &error), &error, bad[i]);
    assert_true(parse_age("3m", &ns, NULL) && ns == 180 * NS_PER_SECOND);
    assert_usage_error(parse_age("3M", &ns, &error), &error, "3M");
}

static void pids_are_positive_numbers(G_GNUC_UNUSED void **state)
{
    const char *const cases[] = {"", "0", "-1", "12x", "1.0", "4294967297"};
    GError *error = NULL;
    pid_t pid = 0;

    assert_true(parse_pid("0123", &pid, NULL));
    assert_int_equal(pid, 123);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_usage_error(parse_pid(cases[i], &pid, &error), &error, cases[i]);
}

static void listen_addresses_take_every_form(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *text;
        const char *host;
        uint16_t port;
    } cases[] = {
        {"127.0.0.1:9090", "127.0.0.1", 9090},
        {":80", "", 80},
        {"[::1]:65535", "::1", 65535},
        {"localhost:0", "localhost", 0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct listen_address address;
        assert_true(listen_address_parse(cases[i].text, &address, NULL));
        assert_string_equal(address.host, cases[i].host);
        assert_int_equal(address.port, cases[i].port);
    }
}

static void bad_listen_addresses_are_refused(G_GNUC_UNUSED void **state)
{
    const char *const cases[] = {"",      "9090",  "host:",  ":65536",    "::1",
                                 "[::1]", "[]:80", "[::1:1", "http://a:1"};
    struct listen_address address;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_usage_error(listen_address_parse(cases[i], &address, &error), &error, cases[i]);
}

static void percentages_are_above_zero(G_GNUC_UNUSED void **state)
{
    const char *const bad[] = {"",    "0",   "0%", "-1",  "101",  "nan",
                               "1e1", "2%%", "%",  "2 s", "1.2.3"};
    double share = 0;
    GError *error = NULL;

    assert_true(parse_percentage("2", &share, NULL) && share == 0.02);
    assert_true(parse_percentage("0.5%", &share, NULL) && share == 0.005);
    assert_true(parse_percentage("100 %", &share, NULL) && share == 1);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_usage_error(parse_percentage(bad[i], &share, &error), &error, bad[i]);
}

static void booleans_take_three_spellings(G_GNUC_UNUSED void **state)
{
    const char *const words[] = {"1", "0", "TRUE", "false", "yes", "No"};
    bool value = false;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        assert_true(parse_boolean(words[i], &value, NULL) && value == (i % 2 == 0));
    assert_usage_error(parse_boolean("maybe", &value, &error), &error, "maybe");
}

static void times_are_dates_seconds_or_ago(G_GNUC_UNUSED void **state)
{
    const int64_t now_ms = 1798168320000; // 2026-12-25T03:12:00Z
    const struct {
        const char *text;
        int64_t ago_ms;
    } cases[] = {
        {"now", 0},
        {"NOW-1h", 3600000},
        {"-15m", 900000},
        {"-1.5", 1500},
        {"1798168319.25", 750},
        {"2026-12-25T03:12:00Z", 0},
        {"2026-12-25t03:11:59.5z", 500},
        {"2026-12-25 03:12:00", 0},
        {"2026-12-25", 11520000},
        {"2026-12-25T04:12:00+01:00", 0},
        {"2026-12-25T04:12:00 01:00", 0},
        {"2026-12-24T22:12:00-05:00", 0},
        {"-99999d", now_ms},
        {"-1w", 604800000},
        {"0", now_ms},
        {"1900-01-01", now_ms},
        {"1798168320", 0},
        {"1712251230", now_ms - 1712251230000},
        {"2147483647", now_ms - 2147483647000},
        {"20261225", 11520000},
        {"202612250311", 60000},
        {"20261225031159", 1000},
        {"20261225T031200Z", 0},
        {"20261225 0311", 60000},
        {"20261225T041200 0100", 0},
        {"2026-12-25 03:11", 60000},
        {"2026-12-25T04:12+01:00", 0},
    };
    static const char *const bad[] = {"",
                                      "-",
                                      "15m",
                                      "now+1h",
                                      "nowhere",
                                      "1798168320000",
                                      "2026-13-01T00:00:00Z",
                                      "1e9",
                                      "2026",
                                      "202612",
                                      "261225",
                                      "0312",
                                      "031200",
                                      "15",
                                      "2026.12",
                                      "20261325",
                                      "25122026",
                                      "01021012",
                                      "2026359",
                                      "2026122503",
                                      "2612250312",
                                      "261201110000",
                                      "20261225.0312",
                                      "1798168320000000",
                                      "now-3M",
                                      "-1M",
                                      "9999-01-01",
                                      "2026-12-25-0500",
                                      "20261225-0312"};
    int64_t time_ms = 0;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(parse_time(cases[i].text, now_ms, &time_ms, NULL));
        assert_int_equal(now_ms - time_ms, cases[i].ago_ms);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_usage_error(parse_time(bad[i], now_ms, &time_ms, &error), &error, bad[i]);
}

static void sizes_are_decimal_or_binary(G_GNUC_UNUSED void **state)
{
    const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        {"4096 B", 4096}, {"12B", 12},      {"1kB", 1000},           {"1.5KiB", 1536},
        {"2m", 2 << 20},  {"1Gi", 1 << 30}, {" 500 MB ", 500000000}, {"1TB", 1000000000000},
    };
    static const char *const bad[] = {"",     "50000", "50000 ", "GiB",        "-1G",
                                      "1,5G", "1X",    "1GiBs",  "9999999999T"};
    int64_t bytes = 0;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(parse_size(cases[i].text, &bytes, NULL));
        assert_int_equal(bytes, cases[i].bytes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_usage_error(parse_size(bad[i], &bytes, &error), &error, bad[i]);
}

static void lists_are_of_words_or_of_trimmed_items(G_GNUC_UNUSED void **state)
{
    const char *const cases[][3] = {
        // text, separators, each item in brackets
        {"", ", ", ""},
        {" ,, ", ", ", ""},
        {" a,b, c\n\nd,", ", \n", "[a][b][c][d]"},
        {"", ",", ""},
        {" ", ",", "[]"},
        {"a=b c ,\td=e\r\n", ",", "[a=b c][d=e]"},
        {"a,,b,", ",", "[a][][b][]"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) items = parse_list(cases[i][0], cases[i][1]);
        g_autoptr(GString) shown = g_string_new(NULL);

        for (char **item = items; *item; item++)
            g_string_append_printf(shown, "[%s]", *item);
        assert_string_equal(shown->str, cases[i][2]);
    }
}

static void printable_text_cannot_steer_a_terminal(G_GNUC_UNUSED void **state)
{
    g_autofree char *text = text_printable("é\033[2J\n\xc2\x9b\xff\xe2\x82");

    assert_string_equal(text, "é\\x1b[2J\\x0a\\xc2\\x9b\\xff\\xe2\\x82");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_people_type_them),
        cmocka_unit_test(bad_durations_are_refused),
        cmocka_unit_test(a_retention_needs_a_unit_that_is_beyond_doubt),
        cmocka_unit_test(times_are_dates_seconds_or_ago),
        cmocka_unit_test(sizes_are_decimal_or_binary),
        cmocka_unit_test(pids_are_positive_numbers),
        cmocka_unit_test(percentages_are_above_zero),
        cmocka_unit_test(booleans_take_three_spellings),
        cmocka_unit_test(listen_addresses_take_every_form),
        cmocka_unit_test(bad_listen_addresses_are_refused),
        cmocka_unit_test(lists_are_of_words_or_of_trimmed_items),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
    };

    return cmocka_run_group_tests_name("parse", tests, NULL, NULL);
}
