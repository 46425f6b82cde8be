// A socket is asked for its own peer, through a copy of its descriptor that is closed at once. The
// tables in /proc/PID/net would not do: reading one takes time for every socket in the namespace,
// and they say neither what a Unix socket is connected to, nor which side opened a connection.
#include "process/peers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "process/awaited.h"
#include "process/procfs.h"
#include "process/socket_peer.h"
#include "process/stalls.h"

#define CACHE_SLOTS  128
#define PATH_SIZE    64
#define CALL_LIMIT   256
#define EPOLL_LIMIT  4096
#define CGROUP_LIMIT 16384
// The kernel writes out a whole epoll however little of it is read. After a large one, none is read
// for so many times what that took.
#define EPOLL_REST_FACTOR 1000

enum file_kind {
    FILE_OTHER,
    FILE_PIPE,
    FILE_SOCKET
};
enum copying {
    COPYING_UNDECIDED,
    COPYING_HARMLESS,
    COPYING_HARMFUL
};

struct peers {
    pid_t pid;
    enum copying copying;
    int64_t epoll_rests_until_ns;
    // By inode, since a descriptor's number is soon another socket's.
    struct known_socket {
        uint64_t inode;
        char *peer;
    } known[CACHE_SLOTS];
};

struct peers *peers_new(pid_t pid)
{
    struct peers *peers = g_new0(struct peers, 1);

    peers->pid = pid;
    return peers;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        g_free(peers->known[i].peer);
    g_free(peers);
}

// The link's text comes without a call on the file's own file system, unlike its status.
static enum file_kind kind_of(pid_t pid, int descriptor, uint64_t *inode)
{
    static const char socket_prefix[] = "socket:[";
    char path[PATH_SIZE];
    char link[PATH_SIZE] = "";

    g_snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, descriptor);
    if (!stall_enter(stall_subject_of_process(pid)))
        return FILE_OTHER;

    const ssize_t length = readlink(path, link, sizeof(link) - 1);
    stall_leave();
    if (length <= 0 || !g_str_has_prefix(link, socket_prefix))
        return g_str_has_prefix(link, "pipe:[") ? FILE_PIPE : FILE_OTHER;
    *inode = strtoull(link + strlen(socket_prefix), NULL, 10);
    return FILE_SOCKET;
}

static bool share_group(const GString *ours, const GString *theirs, const char *controller)
{
    const char *own = strstr(ours->str, controller);
    const char *other = strstr(theirs->str, controller);

    return !own || (other && strncmp(own, other, strcspn(own, "\n") + 1) == 0);
}

// Version 1 of control groups moves a socket to the traffic class and priority of whoever gets a
// copy of it. The target must not notice, so there its sockets are left alone.
static bool may_copy(struct peers *peers)
{
    if (peers->copying == COPYING_UNDECIDED) {
        g_autoptr(GString) ours = procfs_read(getpid(), "cgroup", CGROUP_LIMIT);
        g_autoptr(GString) theirs = procfs_read(peers->pid, "cgroup", CGROUP_LIMIT);

        if (ours && theirs)
            peers->copying =
                share_group(ours, theirs, ":net_cls") && share_group(ours, theirs, ":net_prio")
                    ? COPYING_HARMLESS
                    : COPYING_HARMFUL;
    }
    return peers->copying == COPYING_HARMLESS;
}

// A socket's lock may be held by a thread that has stalled, so all of this is one guarded call.
static struct socket_peer ask_socket(pid_t pid, int descriptor, uint64_t inode)
{
    struct socket_peer peer = {0};
    struct stat info;

    if (!stall_enter(stall_subject_of_process(pid)))
        return peer;

    const int process = (int)syscall(SYS_pidfd_open, pid, 0);
    const int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    if (copy >= 0 && fstat(copy, &info) == 0 && S_ISSOCK(info.st_mode) && info.st_ino == inode)
        peer = socket_peer_of(copy);
    if (copy >= 0)
        close(copy);
    if (process >= 0)
        close(process);
    stall_leave();
    return peer;
}

static char *peer_of_socket(struct peers *peers, int descriptor, uint64_t inode)
{
    struct known_socket *known = &peers->known[(unsigned)descriptor % CACHE_SLOTS];

    if (known->inode == inode)
        return g_strdup(known->peer);
    if (!may_copy(peers))
        return NULL;

    const struct socket_peer peer = ask_socket(peers->pid, descriptor, inode);
    char *name = peer.name[0] ? text_printable(peer.name) : NULL;
    if (peer.is_final) {
        g_free(known->peer);
        *known = (struct known_socket){inode, g_strdup(name)};
    }
    return name;
}

static char *common_peer(struct peers *peers, const struct awaited *awaited)
{
    g_autofree char *common = NULL;
    bool has_pipe = false;

    for (size_t i = 0; i < awaited->count; i++) {
        uint64_t inode = 0;
        const enum file_kind kind = kind_of(peers->pid, awaited->descriptors[i], &inode);

        has_pipe |= kind == FILE_PIPE;
        if (kind != FILE_SOCKET)
            continue;

        g_autofree char *peer = peer_of_socket(peers, awaited->descriptors[i], inode);
        if (!peer || (common && strcmp(common, peer) != 0))
            return NULL;
        if (!common)
            common = g_steal_pointer(&peer);
    }
    return common || !has_pipe ? g_steal_pointer(&common) : g_strdup("pipe");
}

char *peers_of_descriptor(struct peers *peers, int descriptor)
{
    return common_peer(peers, &(struct awaited){.descriptors = {descriptor}, .count = 1});
}

static bool open_up_epoll(struct peers *peers, pid_t tid, struct awaited *awaited)
{
    const int64_t began_ns = clock_now_ns();
    char name[PATH_SIZE];

    if (began_ns < peers->epoll_rests_until_ns)
        return false;
    g_snprintf(name, sizeof(name), "fdinfo/%d", awaited->descriptors[0]);

    const int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GString) info = procfs_read_thread(peers->pid, tid, name, EPOLL_LIMIT);
    if (info && info->len == EPOLL_LIMIT) {
        peers->epoll_rests_until_ns =
            began_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * EPOLL_REST_FACTOR;
        return false;
    }
    return info && awaited_by_epoll(info->str, awaited);
}

char *peers_of_thread(struct peers *peers, pid_t tid)
{
    const struct memory memory = {.pid = peers->pid};
    g_autoptr(GString) call = procfs_read_thread(peers->pid, tid, "syscall", CALL_LIMIT);
    struct awaited awaited;

    if (!call || !awaited_by_call(&memory, call->str, &awaited) ||
        (awaited.is_epoll && !open_up_epoll(peers, tid, &awaited)))
        return NULL;
    return common_peer(peers, &awaited);
}
