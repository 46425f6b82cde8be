#include "kernel/trap_cost.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "bpf/arch.h"
#include "kernel/uprobes.h"
#include "process/maps.h"

#define GUESS_NS 3000
#define MAX_NS   100000
#define ROUNDS   15
#define CALLS    16

// In assembler, since a compiler may put an instruction of its own first.
void trap_cost_emulated(void);
void trap_cost_stepped(void);
#if ARCH_IS_X86
__asm__(".pushsection .text\n"
        "trap_cost_emulated: nop; ret\n"
        "trap_cost_stepped: xorl %eax, %eax; ret\n"
        ".popsection");
#else
__asm__(".pushsection .text\n"
        ".balign 4\n"
        "trap_cost_emulated: b 1f; 1: ret\n"
        "trap_cost_stepped: mov x9, xzr; ret\n"
        ".popsection");
#endif

static int compare_times(const void *one, const void *other)
{
    return (*(const int64_t *)one > *(const int64_t *)other) -
           (*(const int64_t *)one < *(const int64_t *)other);
}

static uint32_t time_calls(void (*function)(void))
{
    int64_t rounds_ns[ROUNDS];

    for (size_t i = 0; i < ROUNDS; i++) {
        const int64_t began_ns = clock_now_ns();

        for (size_t call = 0; call < CALLS; call++)
            function();
        rounds_ns[i] = clock_now_ns() - began_ns;
    }
    qsort(rounds_ns, ROUNDS, sizeof(*rounds_ns), compare_times);
    return (uint32_t)MIN(rounds_ns[ROUNDS / 2] / CALLS, MAX_NS);
}

static void add_place(struct uprobe_list *list, const GArray *mappings, uintptr_t address)
{
    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (address >= mapping->start && address < mapping->end)
            list->offsets[list->count++] = address - mapping->start + mapping->offset;
    }
}

struct trap_costs trap_costs_measure(int program_fd, bool as_multi_link)
{
    struct trap_costs costs = {GUESS_NS, GUESS_NS};
    struct uprobe_list list = {.pid = getpid()};
    struct uprobes uprobes = {0};
    g_autoptr(GArray) mappings = maps_read(list.pid, NULL);
    const int file_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    add_place(&list, mappings, (uintptr_t)trap_cost_emulated);
    add_place(&list, mappings, (uintptr_t)trap_cost_stepped);
    if (file_fd >= 0 && list.count == 2 &&
        uprobes_attach(&uprobes, program_fd, as_multi_link, file_fd, &list)) {
        costs = (struct trap_costs){time_calls(trap_cost_emulated), time_calls(trap_cost_stepped)};
        log_debug("a probe's trap costs %u ns, or %u with a step", costs.emulated_ns,
                  costs.stepped_ns);
        uprobes_detach(&uprobes);
    }
    if (file_fd >= 0)
        close(file_fd);
    return costs;
}

// No-ops, pushes of a register, and calls and jumps to a fixed place.
static bool is_emulated_on_x86(uint32_t code)
{
    const uint8_t first = (uint8_t)code;
    const uint8_t second = (uint8_t)(code >> 8);

    return first == 0x90 || (first == 0x41 ? second : first) >> 3 == 0x50 >> 3 || first == 0xe8 ||
           first == 0xe9 || first == 0xeb || first >> 4 == 0x7 ||
           (first == 0x0f && second >> 4 == 0x8);
}

// Branches of every kind, but not the system instructions in the same group.
static bool is_emulated_on_arm64(uint32_t code)
{
    return (code & 0x1c000000) == 0x14000000 && code >> 24 != 0xd5;
}

uint32_t trap_cost_at(const struct trap_costs *costs, uint32_t code)
{
    const bool is_emulated = ARCH_IS_X86 ? is_emulated_on_x86(code) : is_emulated_on_arm64(code);

    // In the middle of real work, with colder caches, a trap was found to cost one more.
    return (is_emulated ? costs->emulated_ns : costs->stepped_ns) + costs->emulated_ns;
}
