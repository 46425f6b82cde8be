// What a blocked thread waits for: the far end of a descriptor.
//
// A call costs a few system calls, however many sockets the host has. It reads the target, so it
// may end the sampler's thread (process/stalls.h); `struct peers` is whole whenever it does.
#pragma once

#include <sys/types.h>

#include <glib.h>

// What is known of one process's descriptors and sockets. One thread at a time may use it.
struct peers;

struct peers *peers_new(pid_t pid);
void peers_free(struct peers *peers);

// These give a new string of printable text, or NULL if there is no such thing: "10.0.0.5:5432", a
// socket's path, "pipe", "socket pair", or for an accepted connection only "client of :3000". Never
// a client's address.
char *peers_of_descriptor(struct peers *peers, int descriptor);
// By the system call that the thread is blocked in now. A wait on several sockets has a peer only
// if they all have the same. Pipes among them are taken to be there to wake the thread.
char *peers_of_thread(struct peers *peers, pid_t tid);

typedef struct peers peers_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(peers_t, peers_free)
