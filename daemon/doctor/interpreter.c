#include "doctor/interpreter.h"

#include <inttypes.h>

#include "base/error.h"
#include "ruby/process.h"

static void describe_thread_slot(const struct walk_layout *walk, GPtrArray *findings)
{
    g_autoptr(GString) path = g_string_new("thread pointer");

    for (uint8_t hop = 0; hop < walk->slot_hops; hop++)
        g_string_append_printf(path, "[%d]", walk->slot_path[hop]);
    findings_add(findings, VERDICT_OK, "threads", "through %s, at %s",
                 walk->slot_holds_thread ? "a pthread key" : "thread-local storage", path->str);
    if (walk->thread_name)
        findings_add(findings, VERDICT_OK, "thread names", "found by search, at offset %u",
                     walk->thread_name);
    else
        findings_add(findings, VERDICT_WARNING, "thread names",
                     "not found, so only the main thread is labelled");
}

static void describe_vm(const struct ruby_vm *vm, const struct ruby_image *image,
                        GPtrArray *findings)
{
    static const char *const class_storage[] = {
        [CLASS_IN_TABLE] = "in each class's table of variables",
        [CLASS_IN_SHAPE] = "through the shape tree",
        [CLASS_IN_FIELDS] = "in each class's own fields",
    };
    const bool is_exact = ruby_layout_is_exact(vm->layout, &vm->version);
    const char *const date = vm->layout->snapshot.date;

    findings_add(findings, is_exact ? VERDICT_OK : VERDICT_WARNING, "layout",
                 "%u.%u%s%s, proven on the process%s", vm->layout->major, vm->layout->minor,
                 date ? " as of " : "", date ? date : "",
                 is_exact ? "" : "; this Ruby is newer than rbloupe's tables");
    findings_add(findings, VERDICT_OK, "VM", "found by %s, at %#llx",
                 image->binary.variables[VARIABLE_VM] ? "symbol" : "search", vm->walk.vm);
    findings_add(findings, VERDICT_OK, "method names", "found by search, at %#" PRIx64,
                 vm->symbol_names);
    findings_add(findings, VERDICT_OK, "class names", "%s",
                 class_storage[vm->layout->class_storage]);
    describe_thread_slot(&vm->walk, findings);
    if (vm->walk.gc_flags)
        findings_add(findings, VERDICT_OK, "collector", "found by search, at %#llx",
                     vm->walk.gc_flags - vm->layout->gc_flags);
    else
        findings_add(findings, VERDICT_WARNING, "collector",
                     "not found, so its time counts towards the code that allocates, and samples "
                     "cost more; Ruby's default collector is the one that rbloupe knows");
}

bool interpreter_describe(pid_t pid, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    g_auto(ruby_process_t) process = {0};
    const bool is_open = ruby_process_open(&process, pid, true, &error);

    if (!process.image) {
        findings_add(findings, VERDICT_FAILED, "Ruby", "%s", error->message);
        return false;
    }
    const struct ruby_binary *binary = &process.image->binary;
    findings_add(findings, VERDICT_OK, "Ruby", "%u.%u.%u, %s %s", binary->version.major,
                 binary->version.minor, binary->version.patch,
                 binary->segments.is_program ? "linked into" : "in", process.image->mapping.path);
    if (is_open)
        describe_vm(process.ruby.vm, process.image, findings);
    else
        findings_add(findings, VERDICT_FAILED, "VM", "%s", error->message);
    return is_open;
}
