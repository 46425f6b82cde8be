// A pusher whose server is down.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "push/progress_file.h"
#include "push/pusher.h"
#include "samples.h"
#include "unit.h"

#define MIB (1 << 20)

static const bool cpu_only[PROFILE_TYPE_COUNT] = {[PROFILE_CPU] = true};
static int closed_port; // a socket that holds its port, and does not listen
static char *url;
static atomic_bool is_disk_stuck;
static atomic_int stuck_count;

// It takes the place of the C library's.
int rename(const char *old, const char *new)
{
    stuck_count++;
    while (is_disk_stuck)
        g_usleep(G_TIME_SPAN_MILLISECOND);

    const int result = renameat(AT_FDCWD, old, AT_FDCWD, new);
    stuck_count--;
    return result;
}

static int set_up(G_GNUC_UNUSED void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);

    closed_port = socket(AF_INET, SOCK_STREAM, 0);
    if (closed_port < 0 || bind(closed_port, (struct sockaddr *)&address, size) != 0 ||
        getsockname(closed_port, (struct sockaddr *)&address, &size) != 0)
        return -1;
    url = g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port));
    return g_setenv("no_proxy", "*", TRUE) ? 0 : -1;
}

static int tear_down(G_GNUC_UNUSED void **state)
{
    g_free(url);
    return close(closed_port);
}

static void add_window(struct pusher *pusher, int64_t from_ms)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "b|a", 1, "1");
    profile_set_window(profile, from_ms * NS_PER_MS, WINDOW_MS * NS_PER_MS);
    pusher_add(pusher, &(struct window){.profiles[PROFILE_CPU] = profile});
}

// A long label makes each request just over 1 MiB.
static void assert_backlog_holds(int64_t max_memory, int most)
{
    g_autofree char *padding = g_strnfill(MIB, 'x');
    g_autofree char *label = g_strconcat("padding=", padding, NULL);
    struct pusher *pusher =
        pusher_new(&(struct push_settings){.url = url, .labels = (char *[]){label, NULL}}, NULL);

    memory_budget_set(max_memory);
    pusher_start(pusher, NULL, cpu_only);
    for (int added = 1; added <= 40; added++) {
        add_window(pusher, clock_epoch_ms());
        assert_int_equal(pusher_totals(pusher).backlog_bytes / MIB, MIN(added, most));
        assert_int_equal(pusher_totals(pusher).dropped_backlog_full, MAX(added - most, 0));
    }
    assert_int_equal(memory_budget_claimed() / MIB, most);
    pusher_free(pusher);
    assert_int_equal(memory_budget_claimed(), 0);
}

static void the_backlog_is_bounded_and_claimed(G_GNUC_UNUSED void **state)
{
    assert_backlog_holds(INT64_C(1024) * MIB, 15);
    assert_backlog_holds(INT64_C(64) * MIB, 3);
}

static bool has_owed(const char *directory)
{
    g_autoptr(push_progress_t) progress = progress_file_read(directory);

    return progress && progress->owed->len == 1 && !stuck_count;
}

static void a_stuck_disk_holds_up_no_window_no_request_and_no_stop(G_GNUC_UNUSED void **state)
{
    g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(directory, PUSH_PROGRESS_FILE, NULL);
    struct pusher *pusher = pusher_new(&(struct push_settings){.url = url}, NULL);

    is_disk_stuck = true;
    pusher_start(pusher, directory, cpu_only);
    assert_eventually(stuck_count);
    add_window(pusher, clock_epoch_ms());
    assert_eventually(pusher_totals(pusher).retries > 0);
    pusher_free(pusher);
    assert_null(progress_file_read(directory));

    is_disk_stuck = false;
    assert_eventually(has_owed(directory));
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stuck_disk_holds_up_no_window_no_request_and_no_stop),
        cmocka_unit_test(the_backlog_is_bounded_and_claimed),
    };

    return cmocka_run_group_tests_name("pusher", tests, set_up, tear_down);
}
