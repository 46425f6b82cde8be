#include "sampler/probes/gc_labels.h"

#include "bpf/walk/abi.h"

// As GC.latest_gc_info names them: its `major_by`, and then its `gc_by`. The first that is set
// counts.
static const struct {
    uint16_t bit;
    const char *name;
} reasons[] = {
    {0x001, "nofree"}, {0x002, "oldgen"}, {0x004, "shady"},  {0x008, "force"}, {0x020, "oldmalloc"},
    {0x100, "newobj"}, {0x200, "malloc"}, {0x400, "method"}, {0x800, "capi"},  {0x1000, "stress"},
};

static const char *reason_of(uint16_t cause)
{
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        if (cause & reasons[i].bit)
            return reasons[i].name;
    }
    return NULL;
}

void gc_labels_set(struct held *held, bool is_sweep, uint16_t cause)
{
    const char *reason = reason_of(cause);

    held_set_label(held, "phase", is_sweep ? "sweep" : "mark");
    if (!reason)
        return;
    held_set_label(held, "kind", cause & RUBY_GC_MAJOR_BY ? "major" : "minor");
    held_set_label(held, "reason", reason);
}
