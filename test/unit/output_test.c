#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output.h"
#include "samples.h"
#include "unit.h"

// Each test runs in an empty directory of its own.
static int enter_directory(void **state)
{
    *state = g_dir_make_tmp("rbloupe-XXXXXX", NULL);
    return *state ? chdir(*state) : -1;
}

static int remove_directory(void **state)
{
    g_autofree char *path = *state;
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

    for (const char *name; (name = g_dir_read_name(directory));)
        unlink(name);
    return chdir("/") | rmdir(path);
}

static unsigned count_files(void)
{
    g_autoptr(GDir) directory = g_dir_open(".", 0, NULL);
    unsigned count = 0;

    while (g_dir_read_name(directory))
        count++;
    return count;
}

static void write_comment(const struct profile *profile,
                          G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    g_string_append(sink->text, profile_comments(profile)->pdata[0]);
}

static bool write_text(const char *path, const char *text)
{
    g_autoptr(output_t) output = output_open(path, false, NULL);
    g_autoptr(profile_t) profile = new_profile();
    const struct output_content content = {.format = &(struct format){.encode = write_comment},
                                           .profile = profile};

    profile_add_comment(profile, "%s", text);
    return output && output_write(output, &content, NULL);
}

static void assert_holds(const char *path, const char *expected)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    assert_string_equal(text, expected);
}

static void opening_checks_the_path_and_creates_nothing(G_GNUC_UNUSED void **state)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(output_t) output = output_open("out", true, NULL);

    assert_non_null(output);
    assert_int_equal(count_files(), 0);
    assert_null(output_open(".", true, NULL));
    assert_null(output_open("missing/out", true, &error));
    assert_contains(error->message, "missing/out");
}

static void replacing_keeps_links_and_modes(G_GNUC_UNUSED void **state)
{
    struct stat status;

    assert_true(write_text("file", "old"));
    assert_int_equal(chmod("file", 0600), 0);
    assert_int_equal(symlink("file", "link"), 0);
    assert_true(write_text("link", "new"));

    assert_holds("file", "new");
    assert_int_equal(stat("file", &status), 0);
    assert_int_equal(status.st_mode & ACCESSPERMS, 0600);
    assert_int_equal(count_files(), 2);
}

static void a_failed_write_keeps_the_old_file(G_GNUC_UNUSED void **state)
{
    struct rlimit usual;

    assert_true(write_text("file", "old"));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 4, .rlim_max = usual.rlim_max});
    const bool is_written = write_text("file", "longer than the limit");
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_false(is_written);
    assert_holds("file", "old");
    assert_int_equal(count_files(), 1);
}

static void a_pipe_is_written_directly(G_GNUC_UNUSED void **state)
{
    char text[8] = "";
    int ends[2];

    assert_int_equal(pipe(ends), 0);

    g_autofree char *path = g_strdup_printf("/dev/fd/%d", ends[1]);
    assert_true(write_text(path, "piped"));
    close(ends[1]);
    assert_int_equal(read(ends[0], text, sizeof(text) - 1), 5);
    assert_string_equal(text, "piped");
    close(ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(opening_checks_the_path_and_creates_nothing,
                                        enter_directory, remove_directory),
        cmocka_unit_test_setup_teardown(replacing_keeps_links_and_modes, enter_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(a_failed_write_keeps_the_old_file, enter_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(a_pipe_is_written_directly, enter_directory,
                                        remove_directory),
    };

    return cmocka_run_group_tests_name("output", tests, NULL, NULL);
}
