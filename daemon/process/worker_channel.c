#include "process/worker_channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(WORKER_MAX_FILES * sizeof(int))];
};

// A first byte has a bit for each file that is there.
bool worker_channel_send(int channel, const void *message, size_t size,
                         const int files[WORKER_MAX_FILES])
{
    uint8_t present = 0;
    struct iovec parts[] = {{&present, 1}, {(void *)message, size}};
    union control control = {.room = {0}};
    size_t bytes = 0;

    for (size_t i = 0; i < WORKER_MAX_FILES; i++) {
        if (files[i] < 0)
            continue;
        present |= 1U << i;
        memcpy(CMSG_DATA(&control.header) + bytes, &files[i], sizeof(int));
        bytes += sizeof(int);
    }
    control.header.cmsg_len = CMSG_LEN(bytes);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;

    const struct msghdr header = {.msg_iov = parts,
                                  .msg_iovlen = G_N_ELEMENTS(parts),
                                  .msg_control = bytes ? &control : NULL,
                                  .msg_controllen = bytes ? CMSG_SPACE(bytes) : 0};
    return TEMP_FAILURE_RETRY(sendmsg(channel, &header, MSG_NOSIGNAL)) > 0;
}

bool worker_channel_receive(int channel, void *message, size_t size, int files[WORKER_MAX_FILES])
{
    uint8_t present = 0;
    struct iovec parts[] = {{&present, 1}, {message, size}};
    union control control = {.room = {0}};
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = G_N_ELEMENTS(parts),
                            .msg_control = &control,
                            .msg_controllen = sizeof(control)};
    const ssize_t got = TEMP_FAILURE_RETRY(recvmsg(channel, &header, MSG_CMSG_CLOEXEC));
    size_t bytes = 0;

    for (size_t i = 0; i < WORKER_MAX_FILES; i++) {
        files[i] = -1;
        if (got > 0 && (present & 1U << i) && CMSG_LEN(bytes) < control.header.cmsg_len) {
            memcpy(&files[i], CMSG_DATA(&control.header) + bytes, sizeof(int));
            bytes += sizeof(int);
        }
    }
    if (got > 0 && !(header.msg_flags & MSG_CTRUNC))
        return true;
    worker_files_close(files);
    if (got >= 0)
        errno = got ? EMFILE : EPIPE;
    return false;
}

void worker_files_close(int files[WORKER_MAX_FILES])
{
    for (size_t i = 0; i < WORKER_MAX_FILES; i++) {
        if (files[i] >= 0)
            close(files[i]);
        files[i] = -1;
    }
}
