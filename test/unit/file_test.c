// Reading files up to a limit.
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"

#define SIZE 100000 // several reads' worth

static void a_limit_cuts_the_start_and_fails_the_whole(G_GNUC_UNUSED void **state)
{
    const size_t limits[] = {0, 1, SIZE - 1, SIZE, SIZE + 1};
    g_autofree uint8_t *bytes = g_malloc(SIZE);
    const int fd = memfd_create("content", MFD_CLOEXEC);

    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (uint8_t)(i % 251);
    assert_int_equal(write(fd, bytes, SIZE), SIZE);
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        lseek(fd, 0, SEEK_SET);
        g_autoptr(GString) start = file_read_start(fd, limits[i]);
        assert_int_equal(start->len, MIN(limits[i], SIZE));
        assert_memory_equal(start->str, bytes, start->len);
        assert_int_equal(start->str[start->len], '\0');

        lseek(fd, 0, SEEK_SET);
        g_autoptr(GBytes) whole = file_read_fd(fd, limits[i], NULL);
        assert_int_equal(whole ? g_bytes_get_size(whole) : 0, limits[i] >= SIZE ? SIZE : 0);
    }
    close(fd);
}

static void a_failed_read_leaves_its_cause(G_GNUC_UNUSED void **state)
{
    const int fd = open("/", O_RDONLY | O_CLOEXEC);

    assert_null(file_read_start(fd, 1));
    assert_int_equal(errno, EISDIR);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_cuts_the_start_and_fails_the_whole),
        cmocka_unit_test(a_failed_read_leaves_its_cause),
    };

    return cmocka_run_group_tests_name("file", tests, NULL, NULL);
}
