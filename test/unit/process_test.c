#include <errno.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "process/maps.h"
#include "process/title.h"
#include "process/title_mark.h"
#include "unit.h"

#define assert_title(expected, cmdline, script, program)                                           \
    do {                                                                                           \
        g_autofree char *title = title_for_display(cmdline, sizeof(cmdline) - 1, script, program); \
        assert_string_equal(title, expected);                                                      \
    } while (0)

static void title_is_the_script_while_there_are_arguments(void **state G_GNUC_UNUSED)
{
    assert_title("job.rb", "ruby\0-Ilib\0/app/job.rb\0hunter2\0", "/app/job.rb", "/app/job.rb");
    assert_title("ruby", "/usr/bin/ruby\0-e\0token = 1\0", "-e", "-e");
    assert_title("ruby3.1", "/usr/bin/ruby3.1\0job.rb\0", NULL, NULL);
}

static void a_chosen_title_stops_at_its_configuration(void **state G_GNUC_UNUSED)
{
    assert_title("puma: cluster worker 0: 12 [shop]", "puma: cluster worker 0: 12 [shop]\0\0\0",
                 "/usr/bin/puma", "/usr/bin/puma");
    assert_title("puma 5.6.5", "puma 5.6.5 (tcp://u:pw@0.0.0.0:80) [shop]\0", "/usr/bin/puma",
                 "/usr/bin/puma");
    assert_title("unicorn master", "unicorn master -c secret.rb\0", "unicorn",
                 "unicorn master -c secret.rb");
    assert_title("worker", "worker TOKEN=abc\0", "worker.rb", "worker.rb");
    assert_title("job.rb", "--password x\0", "job.rb", NULL);
}

static void bundlers_title_counts_as_arguments(void **state G_GNUC_UNUSED)
{
    assert_title("rake", "/usr/bin/rake login[hunter2]\0\0", "/usr/bin/bundle", "/usr/bin/rake");
    assert_title("job", "job hunter2\0\0", "/usr/bin/bundle", "job");
    assert_title("my job", "/my app/my job hunter2\0", "/usr/bin/bundle", "/my app/my job");
    assert_title("rake", "bin/rake hunter2\0", NULL, NULL);
    assert_title("job", "job hunter2\0", NULL, NULL);
}

static void maps_keeps_only_code_from_files(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) mappings =
        maps_parse("1000-2000 r--p 00000000 fe:01 77     /lib/a b.so\n"
                   "2000-5000 r-xp 00001000 fe:01 77     /lib/a b.so (deleted)\n"
                   "6000-7000 r-xp 00000000 00:00 0 \n"
                   "rubbish\n"
                   "8000-9000 r-xp 00000000 00:00 0      [vdso]\n"
                   "a000-b0");

    assert_int_equal(mappings->len, 2);
    const struct mapping *code = &g_array_index(mappings, struct mapping, 0);
    assert_int_equal(code->start, 0x2000);
    assert_int_equal(code->end, 0x5000);
    assert_int_equal(code->offset, 0x1000);
    assert_int_equal(code->device, makedev(0xfe, 1));
    assert_int_equal(code->inode, 77);
    assert_string_equal(code->path, "/lib/a b.so (deleted)");
    assert_string_equal(g_array_index(mappings, struct mapping, 1).path, "[vdso]");
}

static void a_mark_holds_until_the_title_changes(void **state G_GNUC_UNUSED)
{
    const struct memory own = {.pid = getpid()};
    struct title_mark mark = {0};

    assert_false(title_mark_holds(&mark, &own));
    assert_true(title_mark_holds(&mark, &own));
    program_invocation_name[1] ^= 1;
    assert_false(title_mark_holds(&mark, &own));
    assert_true(title_mark_holds(&mark, &own));
    program_invocation_name[1] ^= 1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(title_is_the_script_while_there_are_arguments),
        cmocka_unit_test(a_chosen_title_stops_at_its_configuration),
        cmocka_unit_test(bundlers_title_counts_as_arguments),
        cmocka_unit_test(a_mark_holds_until_the_title_changes),
        cmocka_unit_test(maps_keeps_only_code_from_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
