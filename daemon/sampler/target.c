#include "sampler/target.h"

#include "clock.h"
#include "process/procfs.h"
#include "process/title.h"
#include "ruby/encoding.h"

#define MAX_CMDLINE_SIZE 4096
#define MAX_THREAD_NAMES 256
// Programs choose their titles mostly as they start.
#define MIN_TITLE_AGE_NS (5 * NS_PER_MS)
#define MAX_TITLE_AGE_NS (500 * NS_PER_MS)
#define MAX_BOOT_NS      (5 * NS_PER_SECOND)

static void release_labels(void *labels)
{
    labels_unref(labels);
}

struct target *target_new(pid_t pid)
{
    struct target *target = g_new0(struct target, 1);

    target->ruby.memory.pid = pid;
    target->status = PROCESS_STARTING;
    target->found_ns = clock_now_ns();
    target->thread_labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_labels);
    return target;
}

void target_free(struct target *target)
{
    g_hash_table_unref(target->thread_labels);
    g_clear_pointer(&target->labels, labels_unref);
    code_map_clear(&target->code_map);
    code_cache_free(target->code);
    ruby_image_free(target->image);
    ruby_vm_unref(target->ruby.vm);
    g_free(target->reason);
    g_free(target);
}

static char *caveat_of(const struct ruby_vm *vm)
{
    if (ruby_layout_is_exact(vm->layout, &vm->version))
        return NULL;
    return g_strdup_printf("Ruby %u.%u is newer than this rbloupe: using the layout of %u.%u, "
                           "proven on the process",
                           vm->version.major, vm->version.minor, vm->layout->major,
                           vm->layout->minor);
}

void target_set_profiled(struct target *target, struct ruby_vm *vm,
                         const struct registration *registration)
{
    g_clear_pointer(&target->image, ruby_image_free);
    g_free(target->reason);
    target->reason = caveat_of(vm);
    target->status = PROCESS_PROFILING;
    target->version = vm->version;
    target->ruby.vm = ruby_vm_ref(vm);
    target->instance = registration->instance;
    target->vm_id = registration->vm_id;
    target->code = code_cache_new();
    target->labels_due_ns = 0;
}

static void set_labels(struct target *target, const char *title)
{
    const struct ruby_version *version = &target->version;
    char pid[16];
    char ruby[40] = "";

    g_snprintf(pid, sizeof(pid), "%d", target->ruby.memory.pid);
    if (version->major)
        g_snprintf(ruby, sizeof(ruby), "%u.%u.%u", version->major, version->minor, version->patch);

    const struct label items[] = {{"pid", pid}, {"process", title}, {"ruby", ruby}};
    const struct labels *labels = labels_get(items, G_N_ELEMENTS(items));
    if (labels != target->labels)
        g_hash_table_remove_all(target->thread_labels);
    g_clear_pointer(&target->labels, labels_unref);
    target->labels = labels;
}

void target_inherit(struct target *target, const struct target *parent)
{
    code_map_inherit(&target->code_map, &parent->code_map);
    if (!target->labels && parent->labels)
        set_labels(target, labels_find(parent->labels, "process"));
}

// NULL once the process is gone.
static char *read_title(const struct target *target, bool *is_provisional)
{
    g_autoptr(GString) cmdline = procfs_read(target->ruby.memory.pid, "cmdline", MAX_CMDLINE_SIZE);
    g_autofree char *script = NULL;
    g_autofree char *program = NULL;

    if (!cmdline || !cmdline->len)
        return NULL;
    if (target->ruby.vm) {
        ruby_vm_program_names(&target->ruby, &script, &program);
        if (!script && !ruby_vm_is_running(&target->ruby)) // this is the next image's title
            return NULL;
    }
    // Until Ruby has read its options, it takes itself for the script.
    *is_provisional = !script || g_str_equal(script, cmdline->str);
    return title_for_display(cmdline->str, cmdline->len, script, program);
}

const struct labels *target_labels(struct target *target, bool fresh)
{
    const int64_t now = clock_now_ns();

    if (target->labels && !fresh && now < target->labels_due_ns)
        return target->labels;

    const int64_t age = now - target->found_ns;
    bool is_provisional = false;
    g_autofree char *title = read_title(target, &is_provisional);
    if (title || !target->labels)
        set_labels(target, title);
    target->labels_due_ns = now;
    if (!is_provisional || age > MAX_BOOT_NS)
        target->labels_due_ns += CLAMP(age / 4, MIN_TITLE_AGE_NS, MAX_TITLE_AGE_NS);
    return target->labels;
}

static const struct labels *labels_of_thread(struct target *target, const struct raw_sample *raw)
{
    const struct raw_thread_name *name = &raw->thread_name;
    const struct labels *base = target_labels(target, false);
    g_autofree char *converted = NULL;
    const char *text = "main";

    if (name->length)
        text = converted =
            ruby_text_to_utf8(&target->ruby, name->bytes, MIN(name->length, sizeof(name->bytes)),
                              name->encoding, name->length >= sizeof(name->bytes));
    else if (raw->tid != raw->pid)
        return base;

    const struct labels *labels = g_hash_table_lookup(target->thread_labels, text);
    if (labels)
        return labels;
    if (g_hash_table_size(target->thread_labels) >= MAX_THREAD_NAMES)
        g_hash_table_remove_all(target->thread_labels);
    labels = labels_with(base, "thread", text);
    g_hash_table_insert(target->thread_labels, g_strdup(text), (void *)labels);
    return labels;
}

static bool is_in_jit_code(struct target *target, const struct raw_sample *raw)
{
    const struct elf_range *interpreter = &target->ruby.vm->code;

    return raw->depth > 0 && raw->frames[0].iseq &&
           raw->user_ip - interpreter->start >= interpreter->size &&
           code_map_is_generated(&target->code_map, target->ruby.memory.pid, raw->user_ip);
}

void target_name_sample(struct target *target, const struct raw_sample *raw,
                        struct ruby_stack *stack, struct sample *sample)
{
    ruby_stack_name(stack, &target->ruby, target->code, raw, is_in_jit_code(target, raw));
    sample->time_ns = (int64_t)raw->time_ns;
    sample->pid = raw->pid;
    sample->tid = raw->tid;
    sample->labels = labels_of_thread(target, raw);
    sample->depth = stack->depth;
    sample->frames = stack->frames;
}
