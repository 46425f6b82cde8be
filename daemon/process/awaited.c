#include "process/awaited.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include <glib.h>

#define ARGUMENTS    4
#define SELECT_SETS  3
#define SELECT_WORDS 1024
#define WORD_BITS    64
// Older headers lack it. Calls as new as this have one number on every architecture.
#define EPOLL_PWAIT2 441

static bool add(struct awaited *awaited, uint64_t descriptor)
{
    if (descriptor > INT_MAX || awaited->count == AWAITED_MAX)
        return false;
    awaited->descriptors[awaited->count++] = (int)descriptor;
    return true;
}

static bool add_polled(const struct memory *memory, uint64_t address, uint32_t count,
                       struct awaited *awaited)
{
    struct pollfd polled[AWAITED_MAX];

    if (!count || count > AWAITED_MAX ||
        !memory_read(memory, address, polled, count * sizeof(*polled)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (polled[i].fd >= 0)
            add(awaited, (uint64_t)polled[i].fd);
    }
    return true;
}

// The kernel leaves the sets as they were given until the call returns.
static bool add_selected(const struct memory *memory, uint32_t limit, const uint64_t *sets,
                         struct awaited *awaited)
{
    const size_t count = ((size_t)limit + WORD_BITS - 1) / WORD_BITS;
    uint64_t words[SELECT_WORDS];

    if (!count || count > SELECT_WORDS)
        return false;
    for (size_t set = 0; set < SELECT_SETS; set++) {
        if (!sets[set])
            continue;
        if (!memory_read(memory, sets[set], words, count * sizeof(*words)))
            return false;
        for (size_t i = 0; i < count; i++) {
            for (uint64_t bits = words[i]; bits; bits &= bits - 1) {
                const uint64_t descriptor = i * WORD_BITS + (uint64_t)__builtin_ctzll(bits);

                if (descriptor < limit && !add(awaited, descriptor))
                    return false;
            }
        }
    }
    return true;
}

static bool add_of_call(const struct memory *memory, long number, const uint64_t *arguments,
                        struct awaited *awaited)
{
    switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_connect:
        return add(awaited, (uint32_t)arguments[0]);
#ifdef SYS_poll // arm64 has only the later form of each of these three
    case SYS_poll:
#endif
    case SYS_ppoll:
        return add_polled(memory, arguments[0], (uint32_t)arguments[1], awaited);
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return add_selected(memory, (uint32_t)arguments[0], &arguments[1], awaited);
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case EPOLL_PWAIT2:
        awaited->is_epoll = true;
        return add(awaited, (uint32_t)arguments[0]);
    default:
        return false;
    }
}

bool awaited_by_call(const struct memory *memory, const char *call, struct awaited *awaited)
{
    uint64_t arguments[ARGUMENTS];
    char *rest;
    const long number = strtol(call, &rest, 10);

    *awaited = (struct awaited){0};
    if (rest == call) // it says "running"
        return false;
    for (size_t i = 0; i < ARGUMENTS; i++) {
        const char *start = rest;

        arguments[i] = strtoull(start, &rest, 16);
        if (rest == start)
            return false;
    }
    return add_of_call(memory, number, arguments, awaited) && awaited->count;
}

bool awaited_by_epoll(const char *info, struct awaited *awaited)
{
    static const char entry[] = "\ntfd:";
    static const char events[] = " events:";

    *awaited = (struct awaited){0};
    for (const char *line = strstr(info, entry); line; line = strstr(line + 1, entry)) {
        char *rest;
        const uint64_t descriptor = strtoull(line + strlen(entry), &rest, 10);

        if (!g_str_has_prefix(rest, events))
            return false;
        // A one-shot entry that has fired stays listed, with no events.
        if (strtoull(rest + strlen(events), NULL, 16) & (EPOLLIN | EPOLLOUT | EPOLLPRI) &&
            !add(awaited, descriptor))
            return false;
    }
    return awaited->count;
}
