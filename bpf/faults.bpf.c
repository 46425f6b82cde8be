// Page faults: what each made resident, and the stacks of a sample of them.
//
// One fault may map a huge page, the neighbours of a file's page, or nothing. So one program runs
// before it and one after, and the change in the kernel's own counts gives its size and its cause.
//
// Faults are sampled by address and not by turn: in each run of pages one is drawn by a hash. So no
// rhythm of the target can keep step, and a page that is given back and touched again is sampled
// again, which lets the daemon count it once.
#include "bpf/registers.h"
#include "bpf/resident.h"
#include "bpf/unwind.h"
#include "bpf/walk/identity.h"

#define ADDRESS_WORD   (ARCH_REGISTER_WORDS + 1) // in struct bpf_perf_event_data
#define MREMAP_MAYMOVE 1

// The daemon sets both.
const volatile __u64 fault_page_shift;
const volatile __u64 fault_seed;

struct open_fault {
    struct resident_counts before;
    __u64 hinting_faults;
    __u32 cpu;
    __u32 is_open;
};

// By thread. The daemon sets its size.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __u32);
    __type(value, struct open_fault);
} open_faults SEC(".maps");

// The thread whose fault began last on each CPU.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} last_faulter SEC(".maps");

// Makes a number of a pointer, which the verifier would allow no arithmetic on.
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

// The kernel's table of these offsets needs a symbol that many kernels do not show. But a per-CPU
// map's value lies just as far from the map's own pointer.
static __always_inline __u64 cpu_offset_of(const __u64 *faulter)
{
    const struct bpf_array *array = (const struct bpf_array *)address_of(&last_faulter);

    return address_of(faulter) - (__u64)BPF_CORE_READ(array, pptrs[0]);
}

// NUMA balancing makes resident pages fault, which would look like copies.
static __always_inline __u64 count_hinting_faults(void)
{
    const struct task_struct *task = current_task();
    __u64 counts[2] = {0};

    if (bpf_core_field_exists(task->numa_faults_locality))
        bpf_core_read(counts, sizeof(counts), &task->numa_faults_locality);
    return counts[0] + counts[1];
}

static __always_inline __u64 huge_pages(void)
{
    return (1ULL << fault_page_shift) / sizeof(__u64);
}

SEC("perf_event")
int on_fault_begin(const void *context __attribute__((unused)))
{
    const __u32 zero = 0;
    const __u32 pid = current_pid();
    const __u32 thread = (__u32)bpf_get_current_pid_tgid();
    __u64 *faulter = bpf_map_lookup_elem(&last_faulter, &zero);

    if (!faulter || !bpf_map_lookup_elem(&registrations, &pid))
        return 0;
    struct open_fault *known = bpf_map_lookup_elem(&open_faults, &thread);
    struct open_fault fault = {.hinting_faults = count_hinting_faults(),
                               .cpu = bpf_get_smp_processor_id(),
                               .is_open = true};

    *faulter = thread;
    resident_read(&fault.before, cpu_offset_of(faulter));
    if (known)
        *known = fault;
    else
        bpf_map_update_elem(&open_faults, &thread, &fault, BPF_ANY);
    return 0;
}

// Sets the kind and the pages. If the thread has slept or been preempted, the local counts may be
// another CPU's or have another thread's faults too, and only a huge page can still be told.
static __always_inline void measure(struct raw_fault *fault, const struct resident_counts *before,
                                    const struct resident_counts *after, bool is_undisturbed)
{
    const __s64 huge = (__s64)huge_pages();
    const __s64 anonymous = resident_change(&before->anonymous, &after->anonymous);
    const __s64 file = resident_change(&before->file, &after->file) +
                       resident_change(&before->shmem, &after->shmem);
    __s64 pages = 1;

    if (!is_undisturbed) {
        fault->kind = FAULT_NEW;
        pages = after->anonymous.shared - before->anonymous.shared >= huge * 7 / 8 ? huge : 1;
    } else if (anonymous > 0 && anonymous + file > 0) {
        fault->kind = FAULT_NEW;
        pages = anonymous;
    } else if (file > 0) {
        fault->kind = FAULT_FILE;
        pages = file;
    } else {
        fault->kind = FAULT_COPY;
    }
    fault->pages = pages < huge ? pages : huge;
}

// Returns whether it is sampled, and sets its address. Anonymous pages come in aligned blocks.
// Those around a file's page may lie anywhere, so that fault is only given the same chance.
static __always_inline bool draw(struct raw_fault *fault, __u64 address)
{
    const __u64 page = address >> fault_page_shift;
    const bool is_block = fault->kind == FAULT_NEW && !(fault->pages & (fault->pages - 1));
    const __u64 first = is_block ? page & -fault->pages : page;
    const __u64 drawn = identity_mix(identity_mix(fault_seed, first / FAULT_SAMPLE_PAGES), 0) >> 32;
    const __u64 distance = (drawn - first) % FAULT_SAMPLE_PAGES;

    fault->address = (is_block && fault->pages < FAULT_SAMPLE_PAGES ? first + distance : first)
                     << fault_page_shift;
    return distance < fault->pages;
}

static __always_inline void send(__u32 cpu, const struct raw_fault *fault, __u64 ip, __u32 steps)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return;
    unwind_take(cpu, current_pid(), ip, steps);
    unwinder->walk.event.fault = *fault;
    unwind_send(cpu);
}

// The context is the registers at the fault, which are the kernel's if it touched the page.
SEC("perf_event")
int on_fault_end(const __u64 *context)
{
    const __u32 zero = 0;
    const __u32 cpu = bpf_get_smp_processor_id();
    const __u32 thread = (__u32)bpf_get_current_pid_tgid();
    const __u64 *faulter = bpf_map_lookup_elem(&last_faulter, &zero);
    struct open_fault *open = bpf_map_lookup_elem(&open_faults, &thread);
    struct resident_counts after;
    struct raw_fault fault = {0};

    // A thread may have both events of its own and inherited ones. The first closes the fault.
    if (!faulter || !open || !open->is_open)
        return 0;
    open->is_open = false;
    resident_read(&after, cpu_offset_of(faulter));
    measure(&fault, &open->before, &after, open->cpu == cpu && *faulter == thread);
    if (!draw(&fault, context[ADDRESS_WORD]) || count_hinting_faults() != open->hinting_faults)
        return 0;

    const __u64 ip = context[ARCH_IP_WORD];
    send(cpu * FAULT_UNWINDERS_PER_CPU, &fault, (__s64)ip < 0 ? 0 : ip, WALK_MAX_STEPS);
    return 0;
}

// realloc() moves a large block with mremap(), which takes its pages along without a fault. No
// tracepoint of its own is on every kernel, but this one fires as its new place is chosen.
SEC("raw_tp/vm_unmapped_area")
int on_area_chosen(const struct bpf_raw_tracepoint_args *event)
{
    const __u32 pid = current_pid();
    const __u32 cpu = bpf_get_smp_processor_id() * FAULT_UNWINDERS_PER_CPU + 1;
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || !bpf_map_lookup_elem(&registrations, &pid))
        return 0;
    const struct vm_unmapped_area_info *area = (const void *)event->args[1];
    const __u64 length = BPF_CORE_READ(area, length);
    const __u64 chosen = event->args[0];
    const __u64 huge_size = huge_pages() << fault_page_shift;
    const __u8 words[] = ARCH_ARGUMENT_WORDS;
    __u64 *registers = unwinder->registers; // the stack has no room for them beside the walk

    if ((__s64)chosen < 0 || !user_registers_of_syscall(ARCH_SYS_MREMAP, registers) ||
        registers[ARCH_SYS_FOURTH_WORD] != MREMAP_MAYMOVE || registers[words[2]] > length)
        return 0;
    // The kernel asks for a huge page more than it needs if it means to align the block to one.
    const bool is_aligned = length - registers[words[2]] >= huge_size;
    const struct raw_fault move = {
        .kind = FAULT_MOVE,
        .address = registers[words[0]],
        .moved_to = is_aligned ? (chosen + huge_size) & -huge_size : chosen,
        .pages = registers[words[1]] >> fault_page_shift,
    };
    send(cpu, &move, 0, 0);
    return 0;
}
