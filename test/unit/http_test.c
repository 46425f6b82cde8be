// The server, on loopback, with a stand-in for the sampler that needs no privilege.
#include <netinet/in.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/memory_meter.h"
#include "http/listener.h"
#include "http/profile_route.h"
#include "http/server.h"
#include "samples.h"
#include "unit.h"

static atomic_int subscriptions;
static struct access *default_access;
static struct http_server *server;
static struct sockaddr_in server_address;

int64_t sampler_period_ns(G_GNUC_UNUSED const struct sampler *sampler)
{
    return TEST_PERIOD;
}

// Delivers one sample of `work` from each of pids 1 and 2. Exceptions are refused at once,
// and requires at the end.
struct subscription *sampler_subscribe(G_GNUC_UNUSED struct sampler *sampler,
                                       const struct interest *interest, int64_t *from_ns)
{
    const struct frame *frame = new_frame("work", 1);

    for (int i = 0; i < 2; i++) {
        g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", i ? "2" : "1"}, 1);
        if (!interest->filter || label_filter_matches(interest->filter, labels))
            interest->deliver(
                &(struct sample){.count = 1, .labels = labels, .depth = 1, .frames = &frame},
                interest->data);
    }
    frame_unref(frame);
    *from_ns = clock_now_ns();
    subscriptions++;
    return (struct subscription *)interest->type;
}

static enum profile_kind kind_of(const struct subscription *subscription)
{
    return ((const struct profile_type *)subscription)->kind;
}

struct outcome sampler_outcome(G_GNUC_UNUSED struct sampler *sampler,
                               struct subscription *subscription, G_GNUC_UNUSED bool starts_anew)
{
    return (struct outcome){
        .notes = g_ptr_array_new(),
        .refusal = kind_of(subscription) == PROFILE_EXCEPTIONS ? g_strdup("cannot attach") : NULL,
    };
}

struct outcome sampler_unsubscribe(G_GNUC_UNUSED struct sampler *sampler,
                                   struct subscription *subscription)
{
    GPtrArray *notes = g_ptr_array_new();

    subscriptions--;
    if (kind_of(subscription) == PROFILE_GC)
        g_ptr_array_add(notes, "thinned\r\nby half");
    return (struct outcome){
        .ended_ns = clock_now_ns(),
        .notes = notes,
        .refusal = kind_of(subscription) == PROFILE_REQUIRE ? g_strdup("came too late") : NULL,
    };
}

void sampler_at_edge(G_GNUC_UNUSED struct sampler *sampler, void (*function)(void *data),
                     void *data)
{
    function(data);
}

bool sampler_is_turning(G_GNUC_UNUSED struct sampler *sampler, G_GNUC_UNUSED int64_t limit_ns)
{
    return true;
}

bool sampler_open_process(G_GNUC_UNUSED struct sampler *sampler, pid_t pid,
                          struct ruby_process *process, GError **error)
{
    return ruby_process_open(process, pid, false, error);
}

void sampler_note_stall(G_GNUC_UNUSED struct sampler *sampler, G_GNUC_UNUSED pid_t pid)
{
}

struct process_memory *memory_meter_read(G_GNUC_UNUSED struct memory_meter *meter,
                                         const GPtrArray *reports)
{
    return g_new0(struct process_memory, reports->len);
}

GPtrArray *sampler_list_heaps(G_GNUC_UNUSED struct sampler *sampler)
{
    return g_ptr_array_new();
}

struct version_log *sampler_log_versions(G_GNUC_UNUSED struct sampler *sampler,
                                         G_GNUC_UNUSED bool forgets)
{
    return version_log_new();
}

GPtrArray *sampler_list_slow_requests(G_GNUC_UNUSED struct sampler *sampler)
{
    return g_ptr_array_new();
}

struct sampler_totals sampler_totals(G_GNUC_UNUSED struct sampler *sampler)
{
    return (struct sampler_totals){0};
}

const char *process_status_name(enum process_status status)
{
    return status == PROCESS_PROFILING ? "profiling" : "unsupported";
}

GPtrArray *sampler_list_processes(G_GNUC_UNUSED struct sampler *sampler)
{
    static const struct label items[] = {{"pid", "1"}, {"process", "a\"\033b"}};
    static const struct labels labels = {.count = G_N_ELEMENTS(items), .items = items};
    static struct process_report reports[] = {
        {.pid = 1,
         .status = PROCESS_PROFILING,
         .labels = &labels,
         .support = {[PROFILE_CPU] = {.source = "timer"},
                     [PROFILE_GC] = {.source = "uprobe"},
                     [PROFILE_ALLOC] = {.obstacle = "it is stripped"},
                     [PROFILE_EXCEPTIONS] = {.source = "usdt"},
                     [PROFILE_REQUIRE] = {.source = "usdt"},
                     [PROFILE_CALLS] = {.source = "usdt"}}},
        {.pid = 3, .status = PROCESS_UNSUPPORTED, .reason = "too old\xff", .labels = &labels},
    };
    GPtrArray *list = g_ptr_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(reports); i++)
        g_ptr_array_add(list, &reports[i]);
    return list;
}

static int start_server(G_GNUC_UNUSED void **state)
{
    const int listener = listener_open(&(struct listen_address){.host = "127.0.0.1"}, NULL);
    socklen_t size = sizeof(server_address);

    getsockname(listener, (struct sockaddr *)&server_address, &size);
    default_access = access_new(&(struct access_settings){0}, "", NULL);
    server = http_server_start(listener, default_access,
                               &(struct http_sources){.allows_call_probes = false}, NULL);
    close(listener);
    return server ? 0 : -1;
}

static int stop_server(G_GNUC_UNUSED void **state)
{
    g_clear_pointer(&server, http_server_stop);
    access_free(default_access);
    return subscriptions;
}

static int send_request(const char *request_line)
{
    g_autofree char *request = g_strconcat(request_line, " HTTP/1.0\r\n\r\n", NULL);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(connect(fd, (struct sockaddr *)&server_address, sizeof(server_address)), 0);
    assert_int_equal(write(fd, request, strlen(request)), strlen(request));
    return fd;
}

static char *read_reply(int fd)
{
    GString *reply = g_string_new(NULL);
    char chunk[4096];

    for (ssize_t size; (size = read(fd, chunk, sizeof(chunk))) > 0;)
        g_string_append_len(reply, chunk, size);
    close(fd);
    return g_string_free(reply, FALSE);
}

static void assert_reply(int fd, const char *status, const char *part)
{
    g_autofree char *reply = read_reply(fd);

    assert_contains(reply, status);
    assert_contains(reply, part);
}

static void await_subscriptions(int count)
{
    for (int tries = 0; subscriptions != count && tries < 10000; tries++)
        g_usleep(1000);
    assert_int_equal(subscriptions, count);
}

static void profiles_are_filtered_by_label(G_GNUC_UNUSED void **state)
{
    assert_reply(send_request("GET /profile?seconds=1ms&format=COLLAPSED&Type=CPU&"), " 200 ",
                 "\r\n\r\nwork 2\n");
    assert_reply(send_request("GET /profile?seconds=1ms&format=collapsed&pid=01"), " 200 ",
                 "\r\n\r\nwork 1\n");
    assert_reply(send_request("GET /debug/pprof/profile?seconds=1ms"), " 200 ",
                 "application/octet-stream");
}

static void errors_are_one_line_that_pprof_shows(G_GNUC_UNUSED void **state)
{
    const char *const cases[][3] = {
        {"GET /profile?seconds=3601", " 400 ", "3600"},
        {"GET /profile?seconds", " 400 ", "not a duration"},
        {"GET /profile?seconds=1&seconds=2", " 400 ", "more than once"},
        {"GET /profile?seconds=1%00x", " 400 ", "NUL"},
        {"GET /profile?a%0Ab=1", " 400 ", "'a\\x0ab'"},
        {"GET /profile?type=disk", " 400 ", "cpu"},
        {"GET /profile?thread=", " 400 ", "thread"},
        {"GET /processes?pid=1", " 400 ", "'pid'"},
        {"GET /profile?pid=1&pid=9", " 404 ", "pid 9"},
        {"GET /profile?pid=3", " 404 ", "too old"},
        {"GET /profile?seconds=1h&type=alloc&class=String", " 422 ", "pid 1: it is stripped"},
        {"GET /profile?seconds=1h&type=calls", " 422 ", "--allow-call-probes"},
        {"GET /profile?seconds=1h&type=exceptions", " 422 ", "cannot attach"},
        {"GET /profile?seconds=1ms&type=require", " 422 ", "came too late"},
        {"GET /nowhere", " 404 ", "/profile"},
        {"POST /profile", " 405 ", "Allow: GET"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *reply = read_reply(send_request(cases[i][0]));
        assert_contains(reply, cases[i][1]);
        assert_contains(reply, cases[i][2]);
        assert_contains(reply, "X-Go-Pprof: 1");
        assert_contains(reply, "Content-Type: text/plain");
        assert_string_equal(strchr(strstr(reply, "\r\n\r\n") + 4, '\n'), "\n");
    }
}

static void processes_are_listed_with_reasons(G_GNUC_UNUSED void **state)
{
    g_autofree char *reply = read_reply(send_request("GET /processes"));

    assert_contains(reply, "\"pid\": 3,");
    assert_contains(reply, "\"process\": \"a\\\"\\u001Bb\"");
    assert_contains(reply, "\"cpu\": \"too old\\uFFFD\"");
    assert_contains(reply, "\"gc\": \"uprobe\"");
    assert_contains(reply, "\"alloc\": \"it is stripped\"");
    assert_contains(reply, "--allow-call-probes");
}

static void with_no_matching_ruby_only_a_scraper_or_cpu_gets_a_profile(G_GNUC_UNUSED void **state)
{
    assert_reply(send_request("GET /profile?seconds=1ms&type=alloc&pod=none"), " 422 ",
                 "no sample matches pod=none; none has any pod");
    assert_reply(send_request("GET /profile?seconds=1ms&format=collapsed&pod=none"), " 200 ",
                 "Rbloupe-Comment: no sample matches pod=none");
    assert_reply(
        send_request("GET /debug/pprof/profile?seconds=1ms&type=alloc&format=collapsed&pod=none"),
        " 200 ", "Content-Length: 0");
}

static void comments_that_the_format_cannot_hold_are_headers(G_GNUC_UNUSED void **state)
{
    assert_reply(send_request("GET /profile?seconds=1ms&type=gc&format=collapsed"), " 200 ",
                 "\r\nRbloupe-Comment: thinned\\x0d\\x0aby half\r\n");
}

static void a_client_that_hangs_up_frees_its_share(G_GNUC_UNUSED void **state)
{
    int clients[HTTP_MAX_RUNNING_PROFILES];

    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        clients[i] = send_request("GET /profile?seconds=1h");
    await_subscriptions(HTTP_MAX_RUNNING_PROFILES);
    assert_reply(send_request("GET /profile?seconds=1ms"), " 429 ", "too many");
    assert_reply(send_request("GET /healthz"), " 200 ", "ok\n");

    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        close(clients[i]);
    await_subscriptions(0);
    assert_reply(send_request("GET /profile?seconds=1ms&format=collapsed"), " 200 ", "work 2");
}

static void stopping_sends_what_was_gathered(G_GNUC_UNUSED void **state)
{
    const int client = send_request("GET /profile?seconds=1h&format=collapsed");

    await_subscriptions(1);
    g_clear_pointer(&server, http_server_stop);
    assert_reply(client, " 200 ", "work 2\n");
}

static void a_taken_port_names_the_cure(G_GNUC_UNUSED void **state)
{
    const struct listen_address taken = {.host = "127.0.0.1",
                                         .port = g_ntohs(server_address.sin_port)};
    g_autoptr(GError) error = NULL;

    assert_int_equal(listener_open(&taken, &error), -1);
    assert_contains(error->message, "already in use");
    assert_contains(error->message, "--listen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(profiles_are_filtered_by_label, start_server, stop_server),
        cmocka_unit_test_setup_teardown(errors_are_one_line_that_pprof_shows, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(processes_are_listed_with_reasons, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(with_no_matching_ruby_only_a_scraper_or_cpu_gets_a_profile,
                                        start_server, stop_server),
        cmocka_unit_test_setup_teardown(comments_that_the_format_cannot_hold_are_headers,
                                        start_server, stop_server),
        cmocka_unit_test_setup_teardown(a_client_that_hangs_up_frees_its_share, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(stopping_sends_what_was_gathered, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(a_taken_port_names_the_cure, start_server, stop_server),
    };

    return cmocka_run_group_tests_name("http", tests, NULL, NULL);
}
