#include "clock.h"
#include "error.h"
#include "http/listener.h"
#include "parse.h"
#include "text.h"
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
    };
    static const char *const bad[] = {
        "", "-", "15m", "now+1h", "nowhere", "1798168320000", "2026-13-01T00:00:00Z", "1e9"};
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
        {"4096", 4096},  {"12B", 12},      {"1kB", 1000},           {"1.5KiB", 1536},
        {"2m", 2 << 20}, {"1Gi", 1 << 30}, {" 500 MB ", 500000000}, {"1TB", 1000000000000},
    };
    static const char *const bad[] = {"", "GiB", "-1G", "1,5G", "1X", "1GiBs", "9999999999T"};
    int64_t bytes = 0;
    GError *error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(parse_size(cases[i].text, &bytes, NULL));
        assert_int_equal(bytes, cases[i].bytes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_usage_error(parse_size(bad[i], &bytes, &error), &error, bad[i]);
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
        cmocka_unit_test(times_are_dates_seconds_or_ago),
        cmocka_unit_test(sizes_are_decimal_or_binary),
        cmocka_unit_test(pids_are_positive_numbers),
        cmocka_unit_test(percentages_are_above_zero),
        cmocka_unit_test(booleans_take_three_spellings),
        cmocka_unit_test(listen_addresses_take_every_form),
        cmocka_unit_test(bad_listen_addresses_are_refused),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
    };

    return cmocka_run_group_tests_name("parse", tests, NULL, NULL);
}
