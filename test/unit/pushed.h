// Reads back what push would send.
#pragma once

#include "format/gzip.h"
#include "format/pprof_reader.h"
#include "push.pb-c.h"
#include "push/requests.h"
#include "unit.h"

// Checks it against Pyroscope's default limits.
static inline struct profile *read_within_limits(GBytes *file)
{
    struct profile *profile = NULL;

    assert_true(pprof_read(file, &(struct pprof_reading){0}, &profile, NULL));
    assert_in_range(gzip_expanded_size(file), 1, 2000000);
    assert_in_range(profile_row_count(profile), 1, 16000);
    return profile;
}

static inline struct profile *read_request(const struct push_request *request)
{
    Push__Request *message = push__request__unpack(NULL, g_bytes_get_size(request->body),
                                                   g_bytes_get_data(request->body, NULL));
    const ProtobufCBinaryData *sent = &message->series[0]->samples[0]->profile;
    g_autoptr(GBytes) file = g_bytes_new(sent->data, sent->len);

    push__request__free_unpacked(message, NULL);
    return read_within_limits(file);
}
