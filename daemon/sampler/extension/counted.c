#include "sampler/extension/counted.h"

#include "base/clock.h"
#include "sampler/extension/mailbox.h"

#define MAX_WELCOME_NS (30 * NS_PER_SECOND)
#define MAX_NEW_LOSSES (UINT64_C(1) << 40)

struct counted *counted_new(struct counting_tools *tools, pid_t pid, struct call_file *file)
{
    struct counted *counted = g_new(struct counted, 1);

    *counted = (struct counted){
        .tools = tools,
        .harvest = {.subscriptions = tools->context->subscriptions,
                    .type = tools->type,
                    .file = file,
                    .stack = tools->stack,
                    .pid = pid},
        .since_ns = clock_now_ns(),
    };
    return counted;
}

void counted_free(struct counted *counted)
{
    struct harvest *harvest = &counted->harvest;

    harvest_clear(harvest);
    mailbox_close(harvest->file);
    g_clear_pointer(&harvest->answers, answers_free);
    g_clear_pointer(&harvest->process, labels_unref);
    g_free(counted);
}

// The extension follows pointers by the layout, and there a wrong one would be a crash.
const char *counted_obstacle(const struct target *target)
{
    const struct ruby_vm *vm = target->ruby.vm;

    if (!ruby_layout_is_exact(vm->layout, &vm->version))
        return "its Ruby is newer than this rbloupe; upgrade rbloupe";
    // Nothing checks the extension's reads, so a stale frame could crash the process.
    if (vm->layout->context_machine)
        return "from Ruby 4.1 on, frames may be stale, and the extension could not read them "
               "safely";
    if (!vm->walk.gc_flags || !vm->walk.gc_counts)
        return "its collector was not found; Ruby's default collector is the one that rbloupe "
               "knows";
    return NULL;
}

void counted_leave_out(const struct counting_tools *tools, pid_t pid, const char *reason)
{
    g_autofree char *text = g_strdup_printf("%d", pid);
    g_autoptr(const_labels) process = labels_get(&(struct label){"pid", text}, 1);

    subscriptions_cover(tools->context->subscriptions, tools->type, process, reason);
}

static void note(const struct counted *counted, const char *text)
{
    const struct harvest *harvest = &counted->harvest;

    subscriptions_note(harvest->subscriptions, harvest->type, harvest->process, text);
}

static void set_labels(struct counted *counted, const struct labels *process)
{
    labels_ref(process);
    g_clear_pointer(&counted->harvest.process, labels_unref);
    counted->harvest.process = process;
}

// News of an exec or an exit may lag behind the next Ruby with that pid, but the kernel does not.
static bool is_current(const struct counted *counted, const struct target *target)
{
    struct registration registration;

    return kernel_find_registration(counted->tools->context->kernel, counted->harvest.pid,
                                    &registration) &&
           registration.instance == target->instance;
}

static void welcome(struct counted *counted, struct target *target, uint32_t ticket)
{
    struct harvest *harvest = &counted->harvest;
    const char *obstacle = counted_obstacle(target);

    if (obstacle) {
        counted_leave_out(counted->tools, harvest->pid, obstacle);
        counted->has_ended = true;
        return;
    }
    set_labels(counted, labeller_of_process(target->labeller, &target->ruby));
    harvest->answers = answers_new(&counted->tools->answers, harvest->pid);
    harvest->frame_size = target->ruby.vm->walk.frame_size;
    harvest->last_step_ns = counted->since_ns;
    counted->instance = target->instance;
    subscriptions_cover(harvest->subscriptions, harvest->type, harvest->process, NULL);
    harvest->file->welcome = (struct call_welcome){
        .layout = target->ruby.vm->walk,
        .now_ns = clock_now_ns(),
        .wants_steps = harvest->type == &own_call_steps_type,
    };
    mailbox_answer(harvest->file, ticket, 0);
}

static void try_to_welcome(struct counted *counted, struct target *target, uint32_t ticket)
{
    const pid_t pid = counted->harvest.pid;

    if (target && target->instance && is_current(counted, target)) {
        welcome(counted, target, ticket);
    } else if (target &&
               (target->status == PROCESS_UNSUPPORTED || target->status == PROCESS_UNREADABLE)) {
        counted->has_ended = true; // the sampler says why
    } else if (!kernel_scope_contains(counted->tools->context->kernel, pid) ||
               clock_now_ns() - counted->since_ns > MAX_WELCOME_NS) {
        counted_leave_out(counted->tools, pid, "its VM was not found in time");
        counted->has_ended = true;
    }
}

static void note_ractors(const struct counted *counted, uint32_t number)
{
    const struct code *code = answers_code(counted->harvest.answers, number);

    if (code && g_str_equal(code->function->name, "Ractor.new"))
        note(counted, "it started a Ractor, and only the main one's calls are seen");
}

void counted_answer(struct counted *counted)
{
    struct harvest *harvest = &counted->harvest;
    struct target *target = targets_by_pid(counted->tools->context->targets, harvest->pid);
    struct call_question question;
    const uint32_t ticket = mailbox_question(harvest->file, &question);

    if (!ticket || counted->has_ended)
        return;
    if (!counted->instance) {
        try_to_welcome(counted, target, ticket);
    } else if (question.topic == TOPIC_ROOM) {
        if (CALL_OBSERVE(harvest->file->steps_written) - harvest->steps_read < CALL_RING_STEPS)
            mailbox_answer(harvest->file, ticket, 0);
    } else if (target && target->instance == counted->instance) {
        set_labels(counted, labeller_of_late(target->labeller, &target->ruby));

        const uint32_t number = answers_give(harvest->answers, target, &question);
        mailbox_answer(harvest->file, ticket, number);
        if (question.topic == TOPIC_CODE)
            note_ractors(counted, number);
    }
}

static void note_gaps(struct counted *counted)
{
    const struct harvest *harvest = &counted->harvest;
    const uint64_t lost = CALL_OBSERVE(harvest->file->lost);

    if (lost > counted->lost && lost - counted->lost < MAX_NEW_LOSSES) {
        counted->tools->lost += lost - counted->lost;
        counted->lost = lost;
    }
    if (harvest_is_truncated(harvest))
        note(counted, "it had more different stacks than there is room for, so later ones are "
                      "under " FRAME_TRUNCATED);
    if (answers_are_full(harvest->answers))
        note(counted, "there was no room for the names of all its code, so some is " FRAME_UNKNOWN);
    if (CALL_OBSERVE(harvest->file->is_over))
        note(counted, "it lost its connection to rbloupe, so its later calls are missing");
}

void counted_update(struct counted *counted, int64_t now_ns)
{
    struct harvest *harvest = &counted->harvest;
    struct target *target = targets_by_pid(counted->tools->context->targets, harvest->pid);

    if (!counted->instance)
        return;
    if (!target || target->instance != counted->instance)
        counted->has_ended = true;
    else if (!counted->has_ended)
        set_labels(counted, labeller_of_late(target->labeller, &target->ruby));
    if (harvest->type == &own_calls_type)
        harvest_counts(harvest, counted->since_ns);
    counted->since_ns = now_ns;
    note_gaps(counted);
}
