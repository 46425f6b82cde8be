// The program's handling of signals. There are no handlers: signals are read from a descriptor.
#pragma once

#include <stdbool.h>

#include <glib.h>

struct received_signal {
    int number;
    bool is_from_process; // sent with kill(), rather than by the terminal or the kernel
};

// Makes a failed write an error rather than a fatal signal. Call it first.
void signals_init(void);
// Puts back what this program inherited. For a child, before it runs a command.
void signals_restore(void);

// Blocks the signals that ask us to stop and, `with_child`, SIGCHLD and those meant for the child.
// Call it before any thread starts. Returns a descriptor to read them from, or -1.
int signals_watch(bool with_child, GError **error);
// False if none is pending.
bool signals_read(int fd, struct received_signal *received);
bool signal_asks_to_stop(int number);
