#include "ruby/vm.h"

#include <errno.h>

#include "base/error.h"
#include "process/procfs.h"
#include "process/shortage.h"
#include "ruby/calibrate.h"
#include "ruby/class.h"
#include "ruby/ids.h"
#include "ruby/object.h"
#include "ruby/proof.h"
#include "ruby/vitals.h"

#define WORD     sizeof(uint64_t)
#define VM_WORDS 256
// Before Ractors the main thread comes after the GVL, whose size is the C library's choice.
#define MAIN_THREAD_SLACK 4

// 0 stays 0.
static uint64_t loaded(const struct ruby_image *image, uint64_t address)
{
    return address ? image->bias + address : 0;
}

static struct ruby_vm *vm_new(const struct ruby_image *image, const struct ruby_layout *layout)
{
    const struct elf_segments *segments = &image->binary.segments;
    struct ruby_vm *vm = g_rc_box_new0(struct ruby_vm);
    const uint64_t misalignment = -segments->data.start % WORD;

    vm->layout = layout;
    vm->version = image->binary.version;
    vm->code = (struct elf_range){image->bias + segments->code.start, segments->code.size};
    vm->data =
        (struct elf_range){image->bias + segments->data.start + misalignment, segments->data.size};
    vm->environ_variable = loaded(image, image->binary.variables[VARIABLE_ENVIRON]);
    vm->environ_import = loaded(image, image->binary.environ_import);
    vm->walk = (struct walk_layout){
        .frame_size = layout->frame_size,
        .publishes_frames_early = !layout->fences_frame_push,
        .shared_mask = layout->shared_mask,
        .singleton_flag = layout->singleton_flag,
        .class_super = layout->class_super,
        .heap_flags = layout->gc_flags,
        .gc_running_bit = layout->gc_running_bit,
        .context_machine_stack = layout->context_machine,
        .serial_word = layout->definition_serial / WORD,
        .old_flags = layout->old_flags,
        .moved_word = layout->moved_destination / WORD,
        .string_embedded = layout->string_embedded,
        .context_thread_word = layout->context_thread / WORD,
        .thread_vm_word = layout->thread_vm / WORD,
        .thread_context_word = layout->thread_context / WORD,
    };
    ruby_class_set_name_path(layout, &vm->walk);
    return vm;
}

// 0 unless `vm` is one: its main thread points back at it, and that thread's context at the thread.
static uint64_t main_thread_of(const struct ruby *ruby, uint64_t vm)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct memory *memory = &ruby->memory;
    const size_t wanted = layout->has_ractors ? 1 : MAIN_THREAD_SLACK;
    uint64_t threads[MAIN_THREAD_SLACK];

    if (!walk_is_pointer(vm))
        return 0;
    const size_t count = memory_read_words(memory, vm + layout->vm_main_thread, threads, wanted);
    for (size_t i = 0; i < count; i++) {
        const uint64_t thread = threads[i];
        if (!walk_is_pointer(thread) || memory_word(memory, thread + layout->thread_vm) != vm)
            continue;
        const uint64_t context = memory_word(memory, thread + layout->thread_context);
        if (memory_word(memory, context + layout->context_thread) == thread)
            return thread;
    }
    return 0;
}

// Returns the main thread, or 0.
static uint64_t find_vm(const struct ruby *ruby, uint64_t symbol, const uint64_t *variables,
                        size_t count)
{
    struct ruby_vm *vm = ruby->vm;

    for (size_t i = 0; i < count; i++) {
        const uint64_t address = vm->data.start + i * WORD;
        if ((symbol && address != symbol) || variables[i] - vm->code.start < vm->code.size)
            continue;
        const uint64_t thread = main_thread_of(ruby, variables[i]);
        if (thread) {
            vm->vm_variable = address;
            vm->walk.vm = variables[i];
            return thread;
        }
    }
    return 0;
}

// They are the only two strings side by side in the VM, and are set once it has read its options.
static uint64_t find_program_names(const struct ruby *ruby)
{
    uint64_t words[VM_WORDS];
    const size_t count = memory_read_words(&ruby->memory, ruby->vm->walk.vm, words, VM_WORDS);

    for (size_t i = 1; i < count; i++) {
        if (walk_is_pointer(words[i]) && ruby_is(ruby, words[i - 1], RUBY_T_STRING) &&
            ruby_is(ruby, words[i], RUBY_T_STRING))
            return ruby->vm->walk.vm + (i - 1) * WORD;
    }
    return 0;
}

// What could not be found or proven, or NULL.
static const char *calibrate(const struct ruby *ruby, const struct ruby_image *image)
{
    const uint64_t symbol = loaded(image, image->binary.variables[VARIABLE_VM]);
    size_t count;
    g_autofree uint64_t *variables = ruby_read_variables(ruby, &count);

    const uint64_t thread = find_vm(ruby, symbol, variables, count);
    if (!thread)
        return "VM";
    // The VM's own object is among the last things that booting makes.
    const uint64_t vm_object = memory_word(&ruby->memory, ruby->vm->walk.vm);
    struct ruby_object object;
    if (!ruby_read_typed(ruby, vm_object, RUBY_T_DATA, &object))
        return "VM's object";
    if (!ruby_ids_search(ruby, variables, count))
        return "symbol table";
    if (!ruby_class_calibrate(ruby, object.words[OBJECT_CLASS], "RubyVM"))
        return "class names";
    if (!calibrate_thread_slot(ruby, thread, &image->binary.segments))
        return "current thread";
    calibrate_thread_name(ruby, thread);
    calibrate_collector(ruby, thread);
    // The GVL is made after the VM's object, so it may be lacking only until the boot has ended.
    const bool has_booted = find_program_names(ruby) != 0;
    ruby->vm->threads = ruby_threads_locate(ruby, thread);
    if (!ruby->vm->threads.list && !has_booted)
        return "threads";
    ruby->vm->counters = ruby_vitals_locate(ruby);
    return ruby_find_misfit(ruby, thread, object.words[OBJECT_CLASS]);
}

static bool check_readable(const struct ruby *ruby, GError **error)
{
    uint64_t word;

    // A missing page is no failure: the loader maps the code before the variables.
    if (memory_read(&ruby->memory, ruby->vm->data.start, &word, sizeof(word)) || errno == EFAULT)
        return true;
    procfs_set_error(error, errno, ruby->memory.pid, "memory");
    return false;
}

// Tells a VM that our layout cannot find from one that has not started.
static bool has_classes(const struct ruby *ruby, const struct ruby_image *image)
{
    const uint64_t variable = image->binary.variables[VARIABLE_OBJECT_CLASS];

    return variable && memory_word(&ruby->memory, image->bias + variable);
}

struct ruby_vm *ruby_vm_attach(pid_t pid, const struct ruby_image *image, GError **error)
{
    const struct ruby_version *version = &image->binary.version;
    const struct ruby_layout *layout = ruby_layout_nearest(version);

    if (!layout) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                    "Ruby %u.%u.%u is unsupported: upgrade to %u.%u or later", version->major,
                    version->minor, version->patch, ruby_layout_oldest()->major,
                    ruby_layout_oldest()->minor);
        return NULL;
    }
    struct ruby ruby = {{.pid = pid}, vm_new(image, layout)};
    if (!check_readable(&ruby, error)) {
        ruby_vm_unref(ruby.vm);
        return NULL;
    }
    ruby.memory = memory_open(pid);
    const unsigned mark = shortage_mark();
    const char *missing = calibrate(&ruby, image);
    memory_close(&ruby.memory);
    if (!missing && !shortage_since(mark))
        return ruby.vm;

    const char *const date = layout->snapshot.date;
    if (shortage_since(mark)) // what was not found may well be there
        procfs_set_error(error, shortage_since(mark), pid, "threads");
    else if (!ruby.vm->walk.vm && !has_classes(&ruby, image))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_READY,
                    "Ruby is loaded, but its VM is not running");
    else
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
            "this Ruby %u.%u.%u is unsupported: the layout of %u.%u%s%s does not fit its %s; "
            "upgrade rbloupe",
            version->major, version->minor, version->patch, layout->major, layout->minor,
            date ? " as of " : "", date ? date : "", missing);
    ruby_vm_unref(ruby.vm);
    return NULL;
}

struct ruby_vm *ruby_vm_copy(const struct ruby_vm *vm)
{
    struct ruby_vm *copy = g_rc_box_new(struct ruby_vm);

    *copy = *vm;
    return copy;
}

struct ruby_vm *ruby_vm_ref(struct ruby_vm *vm)
{
    return g_rc_box_acquire(vm);
}

void ruby_vm_unref(struct ruby_vm *vm)
{
    if (vm)
        g_rc_box_release(vm);
}

uint64_t ruby_vm_main_thread(const struct ruby *ruby)
{
    return main_thread_of(ruby, ruby->vm->walk.vm);
}

bool ruby_vm_is_running(const struct ruby *ruby)
{
    // After a vfork, the file goes on showing the parent.
    const struct ruby by_pid = {{.pid = ruby->memory.pid, .account = ruby->memory.account},
                                ruby->vm};
    const unsigned mark = shortage_mark();

    return (memory_word(&by_pid.memory, ruby->vm->vm_variable) == ruby->vm->walk.vm &&
            ruby_vm_main_thread(&by_pid)) ||
           shortage_since(mark);
}

void ruby_vm_program_names(const struct ruby *ruby, char **script, char **program)
{
    uint64_t names[2] = {0};

    if (!ruby->vm->program_names)
        ruby->vm->program_names = find_program_names(ruby);
    memory_read_words(&ruby->memory, ruby->vm->program_names, names, G_N_ELEMENTS(names));
    *script = ruby_string(ruby, names[0]);
    *program = ruby_string(ruby, names[1]);
}
