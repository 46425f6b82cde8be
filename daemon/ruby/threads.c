#include "ruby/threads.h"

#include <string.h>

#include "bpf/arch.h"
#include "process/tasks.h"
#include "ruby/vm.h"

#define WORD          ((uint16_t)sizeof(uint64_t))
#define MAX_RACTORS   1024
#define MAX_OFFSET    1024
#define THREAD_HEAD   16 // words
#define MAX_QUEUE_GAP 4  // words after the GVL's holder, which patch releases add to
#define GVL_ATTEMPTS  256
#define STATUS_MASK   3
#define VM_RACTORS    8
#define VM_GVL        8
// From the head of the list of threads:
#define RACTOR_COUNT 16
#define RACTOR_GVL   32
#define VM_COUNT     24
// sched.waiting_reason:
#define WAIT_FOR_IO 0x0a // in its flags
#define WAIT_SPAN   120  // from the thread's node in the GVL's queue to its end, at most

enum {
    NEXT,
    PREVIOUS,
    NODE_WORDS
};

static bool is_list_head(const struct ruby *ruby, uint64_t head)
{
    return memory_word(&ruby->memory, memory_word(&ruby->memory, head) + WORD) == head;
}

// The GVL starts with a mutex and its holder, in either order. The mutex is the C library's.
static bool locate_gvl(const struct ruby *ruby, uint64_t base, uint16_t gvl,
                       struct thread_places *places)
{
    static const uint16_t mutex_sizes[] = {ARCH_MUTEX_SIZE, 40};
    const bool has_scheduler = !ruby->vm->layout->thread_status;

    // M:N threads can change the queue between every other pair of reads.
    for (size_t attempt = 0; attempt < GVL_ATTEMPTS; attempt++) {
        const uint16_t mutex = mutex_sizes[attempt % G_N_ELEMENTS(mutex_sizes)];

        places->gvl_holder = has_scheduler ? gvl + mutex : gvl;
        for (int gap = 0; gap < (has_scheduler ? MAX_QUEUE_GAP : 1); gap++) {
            places->gvl_queue = gvl + mutex + (1 + gap) * WORD;
            if (is_list_head(ruby, base + places->gvl_queue))
                return true;
        }
    }
    return false;
}

// 0 if it has none.
static uint64_t pthread_of(const struct ruby *ruby, const uint64_t words[THREAD_HEAD])
{
    const struct ruby_layout *layout = ruby->vm->layout;

    if (!layout->thread_native)
        return words[layout->native_pthread / WORD];

    const uint64_t native = words[layout->thread_native / WORD];
    return native ? memory_word(&ruby->memory, native + layout->native_pthread) : 0;
}

static pid_t tid_at(const struct ruby *ruby, uint64_t pthread, uint16_t offset)
{
    pid_t tid = 0;

    return pthread && memory_read(&ruby->memory, pthread + offset, &tid, sizeof(tid)) ? tid : 0;
}

// Ruby keeps a thread's id itself only from 3.1 on, and then not across every fork.
static void locate_tid(const struct ruby *ruby, uint64_t thread, struct thread_places *places)
{
    static const uint16_t offsets[] = ARCH_PTHREAD_TID_OFFSETS;
    g_auto(task_ids_t) ids = task_ids_of(ruby->memory.pid);
    uint64_t words[THREAD_HEAD];
    struct task task;

    if (!memory_read(&ruby->memory, thread, words, sizeof(words)))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(offsets) && !places->pthread_tid; i++) {
        places->main_tid =
            task_ids_translate(&ids, tid_at(ruby, pthread_of(ruby, words), offsets[i]));
        if (places->main_tid && task_read(ruby->memory.pid, places->main_tid, &task))
            places->pthread_tid = offsets[i];
    }
}

// A thread starts with its node, and the main thread and the main Ractor are first in their lists.
struct thread_places ruby_threads_locate(const struct ruby *ruby, uint64_t main_thread)
{
    const bool has_ractors = ruby->vm->layout->has_ractors;
    const uint64_t vm = ruby->vm->walk.vm;
    const uint64_t base =
        has_ractors ? memory_word(&ruby->memory, main_thread + THREAD_RACTOR * sizeof(uint64_t))
                    : vm;
    const uint64_t list = memory_word(&ruby->memory, main_thread + WORD) - base;
    const uint64_t node = has_ractors ? memory_word(&ruby->memory, vm + VM_RACTORS) - base : 0;
    struct thread_places places = {
        .list = list,
        .count = list + (has_ractors ? RACTOR_COUNT : VM_COUNT),
        .ractor_node = node,
    };

    locate_tid(ruby, main_thread, &places);
    if (list < MAX_OFFSET && node < MAX_OFFSET && places.pthread_tid &&
        locate_gvl(ruby, base, has_ractors ? list + RACTOR_GVL : VM_GVL, &places))
        return places;
    return (struct thread_places){0};
}

struct gvl_layout ruby_gvl_layout(const struct ruby_vm *vm)
{
    return (struct gvl_layout){.holder = vm->threads.gvl_holder,
                               .queue = vm->threads.gvl_queue,
                               .thread_node = vm->layout->thread_queue_node,
                               .thread_status = vm->layout->thread_status,
                               .is_in_ractor = vm->layout->has_ractors};
}

// Appends the address of each member, whose node lies at `offset`.
static bool list_members(const struct ruby *ruby, uint64_t head, uint64_t offset, guint limit,
                         GArray *members)
{
    uint64_t links[NODE_WORDS] = {memory_word(&ruby->memory, head)};

    for (uint64_t previous = head, node; (node = links[NEXT]) != head; previous = node) {
        if (members->len >= limit || !memory_read(&ruby->memory, node, links, sizeof(links)) ||
            links[PREVIOUS] != previous)
            return false;
        g_array_append_vals(members, &(uint64_t){node - offset}, 1);
    }
    return true;
}

static bool add_ractor(const struct ruby *ruby, uint64_t address, GArray *ractors)
{
    const struct thread_places *places = &ruby->vm->threads;
    uint64_t words[2 * MAX_OFFSET / WORD];

    if (!memory_read(&ruby->memory, address, words, MAX(places->count, places->gvl_queue) + WORD))
        return false;
    const struct ruby_ractor ractor = {
        .address = address,
        .last_thread = words[places->list / WORD + PREVIOUS],
        .thread_count = (uint32_t)words[places->count / WORD],
        .gvl_holder = words[places->gvl_holder / WORD],
        .is_contended = words[places->gvl_queue / WORD] != address + places->gvl_queue,
    };
    g_array_append_val(ractors, ractor);
    return true;
}

bool ruby_list_ractors(const struct ruby *ruby, GArray *ractors)
{
    const struct ruby_vm *vm = ruby->vm;

    if (!vm->threads.list)
        return false;
    if (!vm->layout->has_ractors)
        return add_ractor(ruby, vm->walk.vm, ractors);

    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool is_whole = list_members(ruby, vm->walk.vm + VM_RACTORS, vm->threads.ractor_node,
                                 MAX_RACTORS, addresses);
    for (guint i = 0; is_whole && i < addresses->len; i++)
        is_whole = add_ractor(ruby, g_array_index(addresses, uint64_t, i), ractors);
    return is_whole;
}

bool ruby_ractors_match(const GArray *before, const GArray *now)
{
    bool match = before->len == now->len;

    for (guint i = 0; match && i < now->len; i++) {
        const struct ruby_ractor *old = &g_array_index(before, struct ruby_ractor, i);
        const struct ruby_ractor *new = &g_array_index(now, struct ruby_ractor, i);

        match = old->address == new->address && old->last_thread == new->last_thread &&
                old->thread_count == new->thread_count;
    }
    return match;
}

bool ruby_list_threads(const struct ruby *ruby, const struct ruby_ractor *ractor, GArray *threads)
{
    return list_members(ruby, ractor->address + ruby->vm->threads.list, 0, RUBY_MAX_THREADS,
                        threads);
}

bool ruby_list_gvl_queue(const struct ruby *ruby, const struct ruby_ractor *ractor, GArray *threads)
{
    return !ractor->is_contended ||
           list_members(ruby, ractor->address + ruby->vm->threads.gvl_queue,
                        ruby->vm->layout->thread_queue_node, RUBY_MAX_THREADS, threads);
}

uint64_t ruby_gvl_holder(const struct ruby *ruby, const struct ruby_ractor *ractor)
{
    return memory_word(&ruby->memory, ractor->address + ruby->vm->threads.gvl_holder);
}

// A node that has left the queue may keep its links, but nothing links back to it.
bool ruby_thread_is_queued(const struct ruby *ruby, uint64_t address)
{
    const uint64_t node = address + ruby->vm->layout->thread_queue_node;
    const uint64_t previous = memory_word(&ruby->memory, node + WORD);

    return previous && previous != node && memory_word(&ruby->memory, previous) == node;
}

static bool is_linked(const struct ruby *ruby, uint64_t node, const uint64_t links[NODE_WORDS])
{
    return links[NEXT] != node && memory_word(&ruby->memory, links[NEXT] + WORD) == node &&
           memory_word(&ruby->memory, links[PREVIOUS]) == node;
}

// Patch releases move these fields. The node that ends them is in the timer thread's list while the
// thread waits, and so proves which layout it is.
int ruby_parked_descriptor(const struct ruby *ruby, uint64_t address)
{
    // From the thread's node in the GVL's queue.
    static const struct {
        uint8_t flags;
        uint8_t descriptor;
        uint8_t node;
    } layouts[] = {{64, 80, 88}, {64, 84, 96}, {72, 92, 104}};
    const uint64_t start = address + ruby->vm->layout->thread_queue_node;
    uint64_t words[WAIT_SPAN / WORD];

    if (!memory_read(&ruby->memory, start, words, sizeof(words)))
        return -1;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        int32_t descriptor;

        memcpy(&descriptor, (const char *)words + layouts[i].descriptor, sizeof(descriptor));
        if (words[layouts[i].flags / WORD] & WAIT_FOR_IO && descriptor >= 0 &&
            is_linked(ruby, start + layouts[i].node, &words[layouts[i].node / WORD]))
            return descriptor;
    }
    return -1;
}

bool ruby_thread_read(const struct ruby *ruby, uint64_t address, struct ruby_thread *thread)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    uint64_t words[THREAD_HEAD];

    if (!memory_read(&ruby->memory, address, words, sizeof(words)) ||
        words[layout->thread_vm / WORD] != ruby->vm->walk.vm)
        return false;
    *thread = (struct ruby_thread){
        .object = words[NODE_WORDS],
        .context = words[layout->thread_context / WORD],
        .inner_tid = tid_at(ruby, pthread_of(ruby, words), ruby->vm->threads.pthread_tid),
        .is_ready = layout->thread_status &&
                    (((const uint8_t *)words)[layout->thread_status] & STATUS_MASK) == 0,
    };
    return true;
}
