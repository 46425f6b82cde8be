// Ranges, token files, host names and the count of connections.
#include <unistd.h>

#include "http/connections.h"
#include "http/token.h"
#include "unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static struct network parsed(const char *text)
{
    struct network network;

    if (!network_parse(text, &network, NULL))
        fail_msg("%s was refused", text);
    return network;
}

static struct access *access_allowing(const char *list)
{
    const struct access_settings settings = {.networks =
                                                 list ? (char *[]){(char *)list, NULL} : NULL};

    return access_new(&settings, "", NULL);
}

static void assert_allowed(const struct access *access, const char *addresses, bool expected)
{
    g_auto(GStrv) words = g_strsplit(addresses, " ", -1);

    for (char **word = words; *word; word++) {
        const struct in6_addr address = parsed(*word).base;
        if (access_allows_address(access, &address) != expected)
            fail_msg("%s is %s", *word, expected ? "refused" : "allowed");
    }
}

static void ranges_end_where_they_should(G_GNUC_UNUSED void **state)
{
    const char *const cases[][3] = {
        // --allow, addresses inside, addresses outside
        {NULL,
         "127.255.0.1 ::1 10.0.0.0 172.16.0.0 172.31.255.255 192.168.0.1 169.254.1.1 fc00:: "
         "fdff::1 febf::1 ::ffff:10.1.2.3",
         "0.0.0.0 11.0.0.0 172.15.255.255 172.32.0.0 192.169.0.0 100.64.0.1 :: ::2 fe00:: fec0:: "
         "::ffff:198.51.100.1 ::10.1.2.3 a00::1"},
        {"10.1.2.3", "10.1.2.3", "10.1.2.2 127.0.0.1"},
        {"10.1.2.3/23", "10.1.2.0 10.1.3.255", "10.1.1.255 10.1.4.0"},
        {"0.0.0.0/0", "0.0.0.0 255.255.255.255", "::1 2001:db8::1"},
        {"::/0", "::1 2001:db8::1", "10.0.0.1"},
        {"::ffff:10.0.0.0/104", "10.255.0.1", "11.0.0.1"},
        {"2001:DB8::/127", "2001:db8::1", "2001:db8::2"},
        {" private,\r\n100.64.0.0/10, ", "10.0.0.1 100.127.0.1", "127.0.0.1 100.128.0.1"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(access_t) access = access_allowing(cases[i][0]);
        assert_non_null(access);
        assert_allowed(access, cases[i][1], true);
        assert_allowed(access, cases[i][2], false);
    }
}

static void a_bad_range_is_quoted(G_GNUC_UNUSED void **state)
{
    const char *const cases[] = {"10/8",        "10.0.0.256",         "010.0.0.1", "10.0.0.0/",
                                 "10.0.0.0/-1", "10.0.0.0/33",        "::/129",    "10.0.0.0/8/8",
                                 "10.0.0.*",    "10.0.0.0/255.0.0.0", "web7",      "/8"};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        struct network network;
        assert_false(network_parse(cases[i], &network, &error));
        assert_contains(error->message, cases[i]);
    }
}

struct file_case {
    const char *bytes;
    size_t size;
    const char *fault;
};

static bool read_token_from(const struct file_case *file, struct token *token, GError **error)
{
    g_autofree char *path = NULL;
    const int fd = g_file_open_tmp(NULL, &path, NULL);

    assert_int_equal(write(fd, file->bytes, file->size), file->size);
    close(fd);

    const bool is_read = token_read(path, token, error);
    unlink(path);
    return is_read;
}

static void a_token_is_read_as_editors_save_it(G_GNUC_UNUSED void **state)
{
    const struct file_case cases[] = {
        {BYTES("xy"), NULL},
        {BYTES("xy\n"), NULL},
        {BYTES("\n \txy \r\n\r\n"), NULL},
        {BYTES("\xef\xbb\xbfxy\r\n"), NULL},
        {BYTES("\xef\xbb\xbf xy\t\r\n"), NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct token token;
        assert_true(read_token_from(&cases[i], &token, NULL));
        assert_true(token_is_in(&token, "Bearer xy"));
    }
}

static void a_bad_token_file_is_explained_but_not_quoted(G_GNUC_UNUSED void **state)
{
    const struct file_case cases[] = {
        {BYTES(""), "is empty"},
        {BYTES("\xef\xbb\xbf \r\n"), "is empty"},
        {BYTES("\xff\xfe"), "not visible ASCII"},
        {BYTES("# ours\nhunter2\n"), "more than one line"},
        {BYTES("Bearer hunter2"), "more than one word"},
        {BYTES("hunter2\xc2\xa0"), "not visible ASCII"},
        {BYTES("hunter2\0more"), "binary"},
        {BYTES("\xff\xfex\0y\0\r\0\n\0"), "UTF-16: it holds NUL bytes"},
        {BYTES("\xfe\xff\0x\0y"), "iconv -f UTF-16 -t UTF-8"},
        {BYTES("x\0y\0"), "Set-Content -Encoding ascii"},
    };
    g_autoptr(GError) error = NULL;
    struct token token;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_false(read_token_from(&cases[i], &token, &error));
        assert_contains(error->message, cases[i].fault);
        assert_null(strstr(error->message, "hunter2"));
        g_clear_error(&error);
    }
    assert_false(token_read("/dev/zero", &token, &error));
    assert_contains(error->message, "larger than");
}

static void only_the_whole_token_is_accepted(G_GNUC_UNUSED void **state)
{
    // In Base64: "u:xy" and ":xy"; then "xy", "xy:", "u:x" and "u:xy" with a NUL after it.
    const char *const accepted[] = {"bearer  xy ", "Basic dTp4eQ==", "BASIC Onh5"};
    const char *const refused[] = {
        "Basic eHk=", "Basic eHk6", "Basic dTp4", "Basic dTp4eQA=", "",
        "xy",         "Bearer",     "Bearer ",    "Bearer x",       "Bearer xyz",
        "Bearer XY",  "Basic ",     "Basic xy",   "Digest xy"};
    struct token token;

    assert_true(read_token_from(&(struct file_case){BYTES("xy"), NULL}, &token, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(accepted); i++)
        assert_true(token_is_in(&token, accepted[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_false(token_is_in(&token, refused[i]));
}

static void a_host_header_must_be_a_known_name_and_no_more(G_GNUC_UNUSED void **state)
{
    const char *const known[] = {"a.example", "A.Example.:80", "app.localhost:9090",
                                 "[fd00::1]:9090"};
    const char *const unknown[] = {"",
                                   ":9090",
                                   ".",
                                   "[::1",
                                   "b.example@localhost",
                                   "localhost/b.example",
                                   "localhost:b.example",
                                   "notlocalhost",
                                   "a.example.b.example"};
    g_autoptr(GHashTable) names = host_names_new();

    assert_true(host_names_add(names, "a.example:9090", NULL));
    assert_false(host_names_add(names, "*.example", NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        assert_true(host_names_cover(names, known[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(unknown); i++)
        assert_false(host_names_cover(names, unknown[i]));
}

static unsigned enter_while_there_is_room(struct connections *connections, const char *text)
{
    const struct in6_addr address = parsed(text).base;
    unsigned count = 0;

    for (; count < 1000 && connections_have_room(connections, &address); count++)
        connections_add(connections, &address);
    return count;
}

static void strangers_fill_only_the_standing_room(G_GNUC_UNUSED void **state)
{
    g_autoptr(access_t) access = access_allowing("private");
    struct connections *connections = connections_new(access);

    assert_int_equal(enter_while_there_is_room(connections, "198.51.100.1"), 32);
    assert_int_equal(enter_while_there_is_room(connections, "198.51.100.2"), 32);
    assert_int_equal(enter_while_there_is_room(connections, "198.51.100.3"), 0);
    assert_int_equal(enter_while_there_is_room(connections, "10.0.0.1"), 128);
    assert_int_equal(enter_while_there_is_room(connections, "10.0.0.2"), 128);
    assert_int_equal(enter_while_there_is_room(connections, "10.0.0.3"), 0);
    assert_int_equal(enter_while_there_is_room(connections, "127.0.0.1"), 32);
    connections_free(connections);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_end_where_they_should),
        cmocka_unit_test(a_bad_range_is_quoted),
        cmocka_unit_test(a_token_is_read_as_editors_save_it),
        cmocka_unit_test(a_bad_token_file_is_explained_but_not_quoted),
        cmocka_unit_test(only_the_whole_token_is_accepted),
        cmocka_unit_test(a_host_header_must_be_a_known_name_and_no_more),
        cmocka_unit_test(strangers_fill_only_the_standing_room),
    };

    return cmocka_run_group_tests_name("access", tests, NULL, NULL);
}
