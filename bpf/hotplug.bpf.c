// Tells the daemon when CPUs come and go, since a CPU that goes offline loses its perf events for
// good. A suspend takes all but one offline, and sends no uevent for that.
#include "bpf/unwind.h"

// Runs after each of the many steps that take a CPU up or down.
SEC("raw_tp/cpuhp_exit")
int on_hotplug_step(const void *event __attribute__((unused)))
{
    __u64 no_sample = 0;

    __sync_fetch_and_add(&counters.hotplug_steps, 1);
    bpf_ringbuf_output(&samples, &no_sample, sizeof(no_sample), BPF_RB_FORCE_WAKEUP);
    return 0;
}
