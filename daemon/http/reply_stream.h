// A profile on its way to a client. libmicrohttpd asks for a body piece by piece, while an encoder
// writes until it is done, so each has a thread of its own, and a small buffer between them.
#pragma once

#include <sys/types.h>

#include "format/format.h"
#include "http/shared_profile.h"

#define REPLY_STREAM_SIZE_UNKNOWN (-1)

struct reply_stream;

// Takes `claim`, which covers format_memory(). It returns once the output has begun, so that a
// format's refusal can still be a status.
struct reply_stream *reply_stream_start(struct shared_profile *shared, const struct format *format,
                                        const struct format_options *options,
                                        struct memory_claim *claim, int client_fd, GError **error);
// For a large body, which then counts against --max-memory and can be cut off like any other.
struct reply_stream *reply_stream_of_bytes(GBytes *body, int client_fd, GError **error);
// A profile's is known if all of it fitted in the buffer.
ssize_t reply_stream_size(const struct reply_stream *stream);
// Waits for some. 0 at the end, and -1 if the reply was cut off.
ssize_t reply_stream_read(struct reply_stream *stream, char *bytes, size_t room);
// Call it before `client_fd` is closed. The encoder is told to stop, and is not waited for.
void reply_stream_close(struct reply_stream *stream);

// A client is slow once it has kept its encoder waiting for two seconds in all, or has for that
// long taken nothing of a reply that is complete.
unsigned reply_streams_count_slow(void);
// Cuts off the slowest such client that holds memory, and returns once that is free. False if
// there is none.
bool reply_streams_cut_slowest(void);
void reply_streams_cut_all(void);
