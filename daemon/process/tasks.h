// What /proc says of a process's native threads.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

struct task {
    char state;   // R, S, D, T and so on
    uint16_t cpu; // where it last ran
};

bool task_read(pid_t pid, pid_t tid, struct task *task);
// Whether the first thread has exited and others go on, unlike when the whole process ends.
bool tasks_outlive_first(pid_t pid);
// How often it has left a CPU; -1 if it is gone.
int64_t task_switches(pid_t pid, pid_t tid);
// The same, but -1 unless it sleeps. It reads nothing that a stalled task could hold up.
int64_t task_switches_if_asleep(pid_t pid, pid_t tid);
// How long ago it last ran; -1 if the kernel does not say. The caller moves to its CPU meanwhile.
int64_t task_idle_ns(pid_t pid, pid_t tid);

// Translates the ids that a process knows its threads by into those of our PID namespace.
struct task_ids {
    pid_t pid;
    GHashTable *by_inner; // NULL if the two are the same
};

struct task_ids task_ids_of(pid_t pid);
void task_ids_clear(struct task_ids *ids);
// 0 if it is known that there is no such thread.
pid_t task_ids_translate(struct task_ids *ids, pid_t inner);

typedef struct task_ids task_ids_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(task_ids_t, task_ids_clear)
