// The daemon's side of its talk with the extensions (extension/protocol.h).
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "extension/protocol.h"

struct datagram {
    pid_t pid;              // as the kernel gives it; 0 if the sender is not in sight
    int failure;            // the errno value for which it has no file, or 0
    struct call_file *file; // in its first one; the caller must close it
};

// False if none is waiting.
bool mailbox_receive(int socket_fd, struct datagram *datagram);
// Copies the open question, if there is one, and returns the ticket to answer it with; else 0.
uint32_t mailbox_question(const struct call_file *file, struct call_question *question);
void mailbox_answer(struct call_file *file, uint32_t ticket, uint32_t answer);
// Tells the process to count no more, and unmaps the file.
void mailbox_close(struct call_file *file);
