#include "extension/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000LL
#define RETRY_NS      (NS_PER_SECOND / 10)
#define PATIENCE_NS   (5 * NS_PER_SECOND)
// So that the program's own descriptors keep their numbers.
#define LOWEST_DESCRIPTOR 256

// Not constant, or the compiler would use the placeholder.
__attribute__((used)) struct sockaddr_un daemon_address = {AF_UNIX, CALL_SOCKET_PLACEHOLDER};
_Static_assert(sizeof(daemon_address.sun_path) == CALL_SOCKET_PATH_SIZE, "the path must fit");

// Forks share it, and the kernel tells the daemon who sent what.
static int socket_fd = -1;
static __u64 socket_cookie;

__s64 channel_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

// No two sockets have the same. 0 if it is no socket.
static __u64 cookie_of(int fd)
{
    __u64 cookie;
    socklen_t size = sizeof(cookie);

    return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

// The program may have closed it, and opened something else under its number.
static bool has_socket(void)
{
    return socket_cookie && cookie_of(socket_fd) == socket_cookie;
}

bool channel_connect(void)
{
    const struct timeval limit = {.tv_usec = RETRY_NS / 1000};

    if (has_socket())
        return true;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) != 0 ||
        connect(fd, (const struct sockaddr *)&daemon_address, sizeof(daemon_address)) != 0) {
        close(fd);
        return false;
    }
    const int higher = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    if (higher >= 0) {
        close(fd);
        fd = higher;
    }
    socket_fd = fd;
    socket_cookie = cookie_of(fd);
    return true;
}

void channel_disconnect(void)
{
    if (has_socket())
        close(socket_fd);
    socket_cookie = 0;
}

// Counts a long step as a short one: then we were stopped, and most likely the daemon with us.
struct patience {
    __s64 last_ns;
    __s64 spent_ns;
};

static bool has_patience(struct patience *patience)
{
    const __s64 now_ns = channel_now_ns();
    const __s64 step_ns = now_ns - patience->last_ns;

    patience->spent_ns += step_ns < 2 * RETRY_NS ? step_ns : 2 * RETRY_NS;
    patience->last_ns = now_ns;
    return patience->spent_ns < PATIENCE_NS;
}

enum delivery {
    DELIVERED,
    DELIVERY_POSTPONED,
    DELIVERY_FAILED,
};

// With a copy of `fd`, unless that is -1.
static enum delivery send_datagram(__s32 failure, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(fd))];
    } rights = {{CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    const struct msghdr message = {
        .msg_iov = &(struct iovec){&failure, sizeof(failure)},
        .msg_iovlen = 1,
        .msg_control = fd < 0 ? NULL : &rights,
        .msg_controllen = fd < 0 ? 0 : sizeof(rights),
    };

    memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
    if (!channel_connect())
        return DELIVERY_FAILED;
    if (sendmsg(socket_fd, &message, MSG_NOSIGNAL) >= 0)
        return DELIVERED;
    return errno == EAGAIN || errno == EINTR ? DELIVERY_POSTPONED : DELIVERY_FAILED;
}

bool channel_is_answered(const struct call_file *file)
{
    return CALL_OBSERVE(file->answered) == file->asked;
}

static bool await_answer(struct call_file *file, int fd)
{
    const struct timespec limit = {.tv_nsec = RETRY_NS};
    struct patience patience = {.last_ns = channel_now_ns()};

    // It is sent again each time, which also shows whether the daemon is still there.
    do {
        const enum delivery delivery = send_datagram(0, fd);

        if (delivery == DELIVERY_FAILED)
            CALL_PUBLISH(file->is_over, true);
        if (delivery == DELIVERED) {
            fd = -1;
            syscall(SYS_futex, &file->answered, FUTEX_WAIT, file->asked - 1, &limit, NULL, 0);
        }
        if (channel_is_answered(file))
            return true;
    } while (!CALL_OBSERVE(file->is_over) && has_patience(&patience));
    if (fd >= 0)
        CALL_PUBLISH(file->is_over, true);
    return false;
}

bool channel_ask(struct call_file *file, const struct call_question *question)
{
    if (!channel_is_answered(file))
        return false;
    file->question = *question;
    CALL_PUBLISH(file->asked, file->asked + 1);
    return await_answer(file, -1);
}

// Sealed, since a file that shrank would crash the daemon.
static struct call_file *map_file(int fd)
{
    struct rlimit limit;

    // Going beyond this limit would bring a fatal signal.
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(struct call_file)) {
        errno = EFBIG;
        return NULL;
    }
    if (ftruncate(fd, sizeof(struct call_file)) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return NULL;

    struct call_file *file = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return NULL;
    madvise(file, sizeof(*file), MADV_DONTFORK);
    return file;
}

struct call_file *channel_open(void)
{
    const int fd = (int)syscall(SYS_memfd_create, "rbloupe", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct call_file *file = fd < 0 ? NULL : map_file(fd);

    if (file) {
        file->question.topic = TOPIC_WELCOME;
        CALL_PUBLISH(file->asked, 1);
        await_answer(file, fd);
    } else {
        send_datagram(errno, -1);
    }
    if (fd >= 0)
        close(fd);
    return file;
}
