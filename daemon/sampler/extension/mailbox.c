#include "sampler/extension/mailbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "process/stalls.h"

// A touch beyond a file's end would kill us, as would one of a huge page that is not to be had.
static struct call_file *map_if_safe(int fd)
{
    const int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) != 0 ||
        status.st_size != sizeof(struct call_file))
        return NULL;

    struct call_file *file = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return file == MAP_FAILED ? NULL : file;
}

static void take_file(struct datagram *datagram, int fd)
{
    datagram->file = map_if_safe(fd);
    if (datagram->file) {
        close(fd);
        return;
    }
    datagram->failure = EBADF;
    // It may lie on a file system that does not answer.
    if (stall_enter(stall_subject_of_process(datagram->pid))) {
        close(fd);
        stall_leave();
    }
}

bool mailbox_receive(int socket_fd, struct datagram *datagram)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&datagram->failure, sizeof(datagram->failure)},
        .msg_iovlen = 1,
        .msg_control = &control,
        // Without the padding, where a second descriptor would fit.
        .msg_controllen = CMSG_SPACE(sizeof(struct ucred)) + CMSG_LEN(sizeof(int)),
    };
    struct ucred sender = {0};
    int fd = -1;

    *datagram = (struct datagram){0};
    if (recvmsg(socket_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof(sender));
        else if (part->cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(part), sizeof(fd));
    }
    datagram->pid = sender.pid;
    if (fd >= 0)
        take_file(datagram, fd);
    else if (message.msg_flags & MSG_CTRUNC)
        datagram->failure = EMFILE;
    return true;
}

uint32_t mailbox_question(const struct call_file *file, struct call_question *question)
{
    const uint32_t ticket = CALL_OBSERVE(file->asked);

    if (ticket == CALL_OBSERVE(file->answered))
        return 0;
    *question = *(const volatile struct call_question *)&file->question;
    return ticket;
}

static void wake(struct call_file *file)
{
    syscall(SYS_futex, &file->answered, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void mailbox_answer(struct call_file *file, uint32_t ticket, uint32_t answer)
{
    file->answer = answer;
    CALL_PUBLISH(file->answered, ticket);
    wake(file);
}

void mailbox_close(struct call_file *file)
{
    CALL_PUBLISH(file->is_over, true);
    mailbox_answer(file, CALL_OBSERVE(file->asked), CODE_UNKNOWN);
    munmap(file, sizeof(*file));
}
