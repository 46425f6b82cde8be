#include "sampler/wall/prompt_wakeups.h"

#include <sched.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE_NS 100000

// The kernel's struct sched_attr, which only the newest C libraries declare.
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime;
    uint64_t deadline;
    uint64_t period;
};

// From Linux 6.12 a short slice preempts others, with no larger share. 0 is each default.
void prompt_wakeups_set(bool is_prompt)
{
    static _Thread_local bool was_prompt;
    struct scheduling scheduling = {0};

    if (is_prompt == was_prompt)
        return;
    was_prompt = is_prompt;
    prctl(PR_SET_TIMERSLACK, (unsigned long)is_prompt);
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) != 0 ||
        scheduling.policy != SCHED_OTHER)
        return;
    scheduling.runtime = is_prompt ? SHORTEST_SLICE_NS : 0;
    syscall(SYS_sched_setattr, 0, &scheduling, 0);
}
