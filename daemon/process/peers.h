// What a blocked thread waits for: the far end of a descriptor.
#pragma once

#include <sys/types.h>

// What is known of one process's descriptors and sockets. One thread at a time may use it.
struct peers;

struct peers *peers_new(pid_t pid);
void peers_free(struct peers *peers);

// These give a new string, or NULL if there is no such thing: "10.0.0.5:5432", a socket's path, or
// for an accepted connection only "client of :3000". Never a client's address.
char *peers_of_descriptor(struct peers *peers, int descriptor);
// By the system call that the thread is blocked in now.
char *peers_of_thread(struct peers *peers, pid_t tid);
