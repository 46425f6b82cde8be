// The descriptor that a system call waits on, and that descriptor's far end.
//
// It is read as the thread waits. By the time that the daemon came, the number would often be
// another socket's.
#pragma once

#include <asm/unistd.h>

#include <bpf/bpf_endian.h>

#include "bpf/kernel.h"
#include "bpf/request.h"
#include "bpf/udp_peer.h"
#include "bpf/walk/object.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
    unsigned short i_mode;
};

struct file {
    struct inode *f_inode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct in6_addr {
    __u8 bytes[16];
};

struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sk_buff_head {
    __u32 qlen;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_buff_head sk_receive_queue;
    __u32 sk_max_ack_backlog;
    __u16 sk_protocol;
};

struct socket {
    struct sock *sk;
};

struct inet_bind_bucket {
    signed char fastreuse;
};

struct inet_connection_sock {
    struct inet_bind_bucket *icsk_bind_hash;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[0];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

#pragma clang attribute pop

#define FILE_TYPE_MASK 0170000
#define FILE_SOCKET    0140000
#define FILE_PIPE      0010000
#define FAMILY_UNIX    1
#define FAMILY_IPV4    2
#define FAMILY_IPV6    10
#define PROTOCOL_TCP   6
#define PROTOCOL_UDP   17
#define UNIX_PATH_SIZE 108
#define NO_DESCRIPTOR  (-1)
#define SELECT_WORDS   16
// Ruby's own descriptors for waking a thread are among the first that it opens.
#define EARLY_DESCRIPTORS 0x1f

static __always_inline bool call_sends(__u64 number)
{
    return number == __NR_write || number == __NR_writev || number == __NR_sendto ||
           number == __NR_sendmsg || number == __NR_sendmmsg || number == __NR_sendfile;
}

static __always_inline bool call_receives(__u64 number)
{
    return number == __NR_read || number == __NR_readv || number == __NR_recvfrom ||
           number == __NR_recvmsg;
}

static __always_inline bool call_polls(__u64 number)
{
#ifdef __NR_poll
    if (number == __NR_poll)
        return true;
#endif
    return number == __NR_ppoll;
}

static __always_inline bool call_selects(__u64 number)
{
#ifdef __NR_select
    if (number == __NR_select)
        return true;
#endif
    return number == __NR_pselect6;
}

static __always_inline __u64 call_argument(const __u64 *registers, __u32 index)
{
    const __u8 words[] = ARCH_ARGUMENT_WORDS;

    return registers[words[index]];
}

static __always_inline const struct file *file_of(__u32 descriptor)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    const struct file *file = NULL;

    if (descriptor < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(__u64), BPF_CORE_READ(table, fd) + descriptor);
    return file;
}

static __always_inline __u32 file_type(const struct file *file)
{
    return BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK;
}

// NULL unless it is a socket.
static __always_inline const struct sock *socket_of(const struct file *file)
{
    if (file_type(file) != FILE_SOCKET)
        return NULL;
    const struct socket *socket = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(socket, sk);
}

// Ruby may add a descriptor of its own, after the one that it was asked to wait for.
static __always_inline int polled_descriptor(__u64 address, __u32 count)
{
    struct {
        int descriptor;
        __u32 events;
    } polled[2] = {0};

    if (count == 1 && memory_read(NULL, address, polled, sizeof(polled[0])))
        return polled[0].descriptor;
    if (count == 2 && memory_read(NULL, address, polled, sizeof(polled)) &&
        !socket_of(file_of(polled[1].descriptor)))
        return polled[0].descriptor;
    return NO_DESCRIPTOR;
}

// Whether a set of `last` + 1 descriptors has any but that one and Ruby's own.
static __always_inline bool set_has_others(__u64 address, __u32 last, __u64 room[SELECT_WORDS])
{
    __u64 size = (last / 64 + 1) * sizeof(*room);
    __u64 others = 0;

    __builtin_memset(room, 0, SELECT_WORDS * sizeof(*room));
    WALK_OPAQUE(size);
    if (!address)
        return false;
    if (size > SELECT_WORDS * sizeof(*room) || !memory_read(NULL, address, room, size))
        return true;
    size = last / 64;
    WALK_OPAQUE(size);
    room[size % SELECT_WORDS] &= ~(1ULL << last % 64);
    room[0] &= ~(__u64)EARLY_DESCRIPTORS;
    for (__u32 i = 0; i < SELECT_WORDS; i++)
        others |= room[i];
    return others != 0;
}

// NO_DESCRIPTOR if the call has none, or several.
static __always_inline int descriptor_of_call(__u64 number, const __u64 *registers,
                                              __u64 room[SELECT_WORDS])
{
    const __u64 first = call_argument(registers, 0);

    if (call_polls(number))
        return polled_descriptor(first, call_argument(registers, 1));
    if (call_selects(number))
        return set_has_others(call_argument(registers, 1), first - 1, room) ||
                       set_has_others(call_argument(registers, 2), first - 1, room)
                   ? NO_DESCRIPTOR
                   : (int)first - 1;
    return call_sends(number) || call_receives(number) || number == __NR_connect ? (int)first
                                                                                 : NO_DESCRIPTOR;
}

// An accepted connection has its listener's path. If both ends have one, nothing says which is the
// client's.
static __always_inline void peer_read_path(const struct sock *socket, struct raw_peer *peer)
{
    const struct unix_sock *ours = (const struct unix_sock *)socket;

    if (!bpf_core_field_exists(ours->addr)) // Unix sockets are in a module
        return;
    const struct unix_sock *theirs = (const struct unix_sock *)BPF_CORE_READ(ours, peer);
    const struct unix_address *own = BPF_CORE_READ(ours, addr);
    const struct unix_address *remote = BPF_CORE_READ(theirs, addr);
    const struct unix_address *address = own ?: remote;
    __u64 length = BPF_CORE_READ(address, len) - sizeof(__u16);

    WALK_OPAQUE(length);
    if (!theirs || (own && remote) || length > UNIX_PATH_SIZE ||
        bpf_probe_read_kernel(peer->bytes, length,
                              (const char *)__builtin_preserve_access_index(&address->name) +
                                  sizeof(__u16)) != 0)
        return;
    peer->length = length;
    peer->kind = own ? RAW_PEER_CLIENT_OF_PATH : RAW_PEER_PATH;
}

// A client's address must never leave, so only a socket that is proven to be outgoing gives one. An
// accepted one keeps its listener's backlog; a port that connect() chose is marked as not reusable.
static __always_inline void peer_read_address(const struct sock *socket, __u32 family,
                                              struct raw_peer *peer)
{
    const struct inet_connection_sock *connection = (const struct inet_connection_sock *)socket;
    const __u32 protocol = BPF_CORE_READ(socket, sk_protocol);

    peer->port = bpf_ntohs(BPF_CORE_READ(socket, __sk_common.skc_dport));
    if (!peer->port) // it listens, or is not connected
        return;
    if (protocol != PROTOCOL_UDP && BPF_CORE_READ(socket, sk_max_ack_backlog)) {
        peer->port = BPF_CORE_READ(socket, __sk_common.skc_num);
        peer->kind = RAW_PEER_CLIENT_OF_PORT;
        return;
    }

    const bool is_outgoing =
        protocol == PROTOCOL_UDP
            ? udp_peer_is_server(BPF_CORE_READ(socket, __sk_common.skc_num), peer->port)
            : protocol == PROTOCOL_TCP && BPF_CORE_READ(connection, icsk_bind_hash, fastreuse) < 0;
    if (!is_outgoing)
        return;
    if (family == FAMILY_IPV4) {
        bpf_core_read(peer->bytes, sizeof(__u32), &socket->__sk_common.skc_daddr);
        peer->kind = RAW_PEER_IPV4;
    } else if (bpf_core_field_exists(socket->__sk_common.skc_v6_daddr)) {
        bpf_core_read(peer->bytes, sizeof(struct in6_addr), &socket->__sk_common.skc_v6_daddr);
        peer->kind = RAW_PEER_IPV6;
    }
}

static __always_inline void peer_read(int descriptor, struct raw_peer *peer)
{
    const struct file *file = file_of(descriptor);
    const struct sock *socket = socket_of(file);
    const __u32 family = BPF_CORE_READ(socket, __sk_common.skc_family);

    peer->kind = !socket && file_type(file) == FILE_PIPE ? RAW_PEER_PIPE : RAW_PEER_NONE;
    if (family == FAMILY_UNIX)
        peer_read_path(socket, peer);
    else if (family == FAMILY_IPV4 || family == FAMILY_IPV6)
        peer_read_address(socket, family, peer);
}

static __always_inline bool socket_has_nothing_to_read(int descriptor)
{
    const struct sock *socket = socket_of(file_of(descriptor));

    return socket && BPF_CORE_READ(socket, sk_receive_queue.qlen) == 0;
}
