// Attaching, thread lists, the stack walk and the symbolizer, over memory that cannot be trusted.
//
// Random bytes would not pass the first proof. So the input picks a recording of a real Ruby, and
// is then a list of changes to the words that the daemon reads of it.
//
// `memory_fuzz --record PID FILE` makes a recording; record-images does so for each Ruby.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fuzz.h"
#include "image.h"
#include "ruby/encoding.h"
#include "ruby/endpoint.h"
#include "ruby/environment.h"
#include "ruby/features.h"
#include "ruby/jit.h"
#include "ruby/locks.h"
#include "ruby/proof.h"
#include "ruby/reader.h"
#include "ruby/stack.h"
#include "ruby/vitals.h"
#include "sampler/cpu/machine_code.h"

#define MAX_CHANGES 64
#define MAX_THREADS 16
#define ATTACHES    0x80 // in the first byte, whose other bits pick the recording

struct change {
    uint16_t read; // among those of the unchanged recording
    uint8_t word;  // within that
    uint8_t how;
    uint32_t operand;
};

struct subject {
    struct image *image;
    struct ruby_vm *vm;
    GArray *reads[2]; // of an attached VM, and of attaching
};

static const char *const versions[] = {"2.7", "3.1", "3.2", "3.3", "3.4", "4.0"};
static struct subject subjects[G_N_ELEMENTS(versions)];
static struct ruby_reader *reader;

// Returns how many frames it has, or 0 if any lacks a name.
static uint32_t look_at_thread(const struct ruby *ruby, struct code_cache *cache, uint64_t address)
{
    struct ruby_thread thread;
    static uint64_t instance;

    ruby_thread_is_queued(ruby, address);
    ruby_lock_holder(ruby, ruby_lock_awaited(ruby, address));
    if (!ruby_thread_read(ruby, address, &thread))
        return 0;

    struct raw_sample *sample = ruby_reader_copy(reader, ruby, thread.context, false);
    const struct stack_print print = ruby_reader_print(reader);
    struct ruby_stack *stack = ruby_stack_new();
    struct endpoint_cache *endpoints = endpoint_cache_new();
    struct machine_code code = {0};

    sample->instance = sample->vm_id = ++instance; // or the memo would answer from an earlier run
    ruby_reader_identify(reader, ruby);
    ruby_stack_name(stack, cache, sample, false);
    for (uint32_t i = 0; i < stack->depth; i++)
        g_assert_true(g_utf8_validate(stack->frames[i]->function->name, -1, NULL));
    g_free(endpoint_name(endpoints, ruby, sample));
    g_free(ruby_raw_text_to_utf8(ruby, &sample->thread_name));
    machine_code_bounds(&code, ruby, sample);
    stack_print_holds(&print, ruby);

    const uint32_t depth = stack->flaws & ~FLAW_TRUNCATED ? 0 : stack->depth;
    machine_code_clear(&code);
    endpoint_cache_free(endpoints);
    ruby_stack_free(stack);
    return depth;
}

// Returns the depth of the deepest stack that is named in full.
static uint32_t look_at(pid_t pid, const struct ruby_vm *attached)
{
    struct ruby_vm vm = *attached; // it remembers what is found on first use
    const struct ruby ruby = {{.pid = pid}, &vm};
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree char *script = NULL;
    g_autofree char *program = NULL;
    struct code_caches *caches = code_caches_new(CODE_CACHES_DEFAULT_BYTES);
    struct code_cache *cache = code_cache_new(caches, &ruby);
    uint32_t deepest = 0;

    ruby_vm_is_running(&ruby);
    ruby_vm_program_names(&ruby, &script, &program);
    ruby_vitals_read(&ruby);
    ruby_jit_name(&ruby);
    struct app_environment environment = app_environment_read(&ruby);
    app_environment_clear(&environment);
    ruby_list_ractors(&ruby, ractors);
    for (guint i = 0; i < ractors->len; i++) {
        ruby_list_threads(&ruby, &g_array_index(ractors, struct ruby_ractor, i), threads);
        ruby_list_gvl_queue(&ruby, &g_array_index(ractors, struct ruby_ractor, i), threads);
    }
    for (guint i = 0; i < MIN(threads->len, MAX_THREADS); i++) {
        const uint32_t depth = look_at_thread(&ruby, cache, g_array_index(threads, uint64_t, i));
        deepest = MAX(deepest, depth);
    }
    code_cache_free(cache);
    code_caches_free(caches);
    return deepest;
}

static struct ruby_vm *attach(pid_t pid, const struct image *image)
{
    struct ruby_vm *vm = ruby_vm_attach(pid, &image->ruby, NULL);

    if (vm) {
        const struct ruby ruby = {{.pid = pid}, vm};
        struct ruby_vm later = *vm; // only a version without a table gets the further proof
        const uint64_t vm_object = memory_word(&ruby.memory, vm->walk.vm);

        later.version.major++;
        ruby_find_misfit(&(struct ruby){ruby.memory, &later}, ruby_vm_main_thread(&ruby),
                         memory_word(&ruby.memory, vm_object + OBJECT_CLASS * sizeof(uint64_t)));
        ruby_find_loaded_features(&ruby);
    }
    return vm;
}

static void record(pid_t pid, const char *path)
{
    const struct ruby_image *found = ruby_image_find(pid, NULL);
    struct image *image = image_new();

    if (!found)
        g_error("process %d is not Ruby", pid);
    image->ruby = *found;
    image->source = pid;
    image_use(image);

    const struct ruby_vm *vm = attach(pid, image);
    if (!vm || !look_at(pid, vm))
        g_error("process %d cannot be read", pid);
    image_save(image, path);
    _exit(0);
}

static int by_address(const void *left, const void *right)
{
    const struct image_read *a = left;
    const struct image_read *b = right;

    if (a->address == b->address)
        return (a->size < b->size) - (a->size > b->size);
    return a->address < b->address ? -1 : 1;
}

// One for each address, or a deep recursion would draw all the changes.
static GArray *take_reads(struct image *image)
{
    g_autoptr(GArray) all = image->reads;
    GArray *distinct = g_array_new(FALSE, FALSE, sizeof(struct image_read));

    image->reads = NULL;
    g_array_sort(all, by_address);
    for (guint i = 0; i < all->len; i++) {
        const struct image_read *read = &g_array_index(all, struct image_read, i);
        if (i == 0 || read->address != read[-1].address)
            g_array_append_vals(distinct, read, 1);
    }
    return distinct;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static const char task[] = "1 (ruby) S 0";

    reader = ruby_reader_new();
    if (*argc == 4 && strcmp((*argv)[1], "--record") == 0)
        record((pid_t)strtol((*argv)[2], NULL, 10), (*argv)[3]);
    fuzz_set_proc_file(task, strlen(task));
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        g_autofree char *path = g_strdup_printf("test/fuzz/images/%s.gz", versions[i]);
        struct subject *subject = &subjects[i];

        image_use(subject->image = image_load(path));
        subject->image->reads = g_array_new(FALSE, FALSE, sizeof(struct image_read));
        subject->vm = attach(getpid(), subject->image);
        subject->reads[1] = take_reads(subject->image);
        subject->image->reads = g_array_new(FALSE, FALSE, sizeof(struct image_read));
        if (!subject->vm || look_at(getpid(), subject->vm) < RAW_MAX_FRAMES - 16)
            g_error("%s lacks something that is read now: run test/fuzz/record-images", path);
        subject->reads[0] = take_reads(subject->image);
    }
    return 0;
}

static uint64_t address_of(const GArray *reads, uint32_t index, uint32_t word)
{
    const struct image_read *read = &g_array_index(reads, struct image_read, index % reads->len);

    return read->address + word * sizeof(uint64_t) % read->size;
}

static uint64_t changed(uint64_t word, const struct change *change, const GArray *reads)
{
    const int64_t number = (int32_t)change->operand;

    switch (change->how % 8) {
    case 0:
        return word ^ (UINT64_C(1) << change->operand % 64);
    case 1:
        return number;
    case 2:
        return word + (int8_t)change->operand * sizeof(uint64_t);
    case 3:
        return (uint32_t)word | (uint64_t)change->operand << 32;
    case 4:
        return word ^ change->operand;
    case 5: // another structure, or a neighbour, which is often of the same kind
        return address_of(reads, change->operand, 0);
    case 6:
        return address_of(reads, change->read + (int8_t)change->operand / 16, 0);
    default:
        return *image_word(address_of(reads, change->operand, change->operand >> 24));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    const struct subject *subject = &subjects[(data[0] & ~ATTACHES) % G_N_ELEMENTS(subjects)];
    const bool attaches = data[0] & ATTACHES;
    const GArray *reads = subject->reads[attaches];
    size_t count = MIN((size - 1) / sizeof(struct change), MAX_CHANGES);
    uint64_t *places[MAX_CHANGES];
    uint64_t originals[MAX_CHANGES];

    image_use(subject->image);
    for (size_t i = 0; i < count; i++) {
        struct change change;

        memcpy(&change, data + 1 + i * sizeof(change), sizeof(change));
        places[i] = image_word(address_of(reads, change.read, change.word));
        originals[i] = *places[i];
        *places[i] = changed(originals[i], &change, reads);
    }

    struct ruby_vm *vm = attaches ? attach(getpid(), subject->image) : ruby_vm_ref(subject->vm);
    if (vm)
        look_at(getpid(), vm);
    ruby_vm_unref(vm);
    while (count--)
        *places[count] = originals[count];
    return 0;
}
