#include "profile/request.h"

static void clear_wait(void *item)
{
    struct request_wait *wait = item;

    g_free(wait->peer);
    g_free(wait->place);
}

struct slow_request *slow_request_new(void)
{
    struct slow_request *request = g_atomic_rc_box_new0(struct slow_request);

    request->waits = g_array_new(FALSE, FALSE, sizeof(struct request_wait));
    g_array_set_clear_func(request->waits, clear_wait);
    return request;
}

struct slow_request *slow_request_ref(struct slow_request *request)
{
    return g_atomic_rc_box_acquire(request);
}

static void clear_request(void *item)
{
    struct slow_request *request = item;

    g_clear_pointer(&request->labels, labels_unref);
    profile_free(request->profile);
    g_array_unref(request->waits);
}

void slow_request_unref(struct slow_request *request)
{
    if (request)
        g_atomic_rc_box_release_full(request, clear_request);
}
