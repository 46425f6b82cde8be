#include "sampler/extension/answers.h"

#include <string.h>

#include "process/tasks.h"
#include "profile/hash.h"

#define MAX_BYTES     (256U << 20)
#define CONTEXT_BYTES 512

struct context {
    uint32_t tid;
    const struct labels *own;
    // The latest that were asked for, and the process's that they were made from:
    const struct labels *whole;
    const struct labels *process;
};

// The index in `items` is the number.
struct numbered {
    GPtrArray *items;
    GHashTable *numbers; // by item
};

struct answers {
    struct answer_tools *tools;
    size_t bytes;
    bool is_full;
    struct numbered codes;
    struct numbered contexts;
    struct class_cache *owners;
    struct name_parts parts;
    struct task_ids ids;
};

static guint hash_code(const void *item)
{
    const struct code *code = item;

    return hash_finish(hash_add(code->size, code->function));
}

static gboolean are_equal_codes(const void *left, const void *right)
{
    const struct code *a = left;
    const struct code *b = right;
    bool are_equal = a->function == b->function && a->size == b->size &&
                     a->replaces_caller == b->replaces_caller && a->line_count == b->line_count;

    for (uint32_t i = 0; are_equal && i < a->line_count; i++)
        are_equal = memcmp(&a->lines[i].span, &b->lines[i].span, sizeof(struct line_span)) == 0;
    return are_equal;
}

static guint hash_context(const void *item)
{
    const struct context *context = item;

    return hash_finish(hash_add(context->tid, context->own));
}

static gboolean are_equal_contexts(const void *left, const void *right)
{
    const struct context *a = left;
    const struct context *b = right;

    return a->tid == b->tid && a->own == b->own;
}

static void release_code(void *code)
{
    code_free(code);
}

static void release_context(void *item)
{
    struct context *context = item;

    labels_unref(context->own);
    g_clear_pointer(&context->whole, labels_unref);
    g_clear_pointer(&context->process, labels_unref);
    g_free(context);
}

static struct numbered numbered_new(GHashFunc hash, GEqualFunc are_equal, GDestroyNotify release)
{
    const struct numbered numbered = {g_ptr_array_new(),
                                      g_hash_table_new_full(hash, are_equal, release, NULL)};

    g_ptr_array_set_size(numbered.items, CODE_FIRST_NAMED);
    return numbered;
}

static void numbered_clear(struct numbered *numbered)
{
    g_ptr_array_unref(numbered->items);
    g_hash_table_unref(numbered->numbers);
}

static void *numbered_find(const struct numbered *numbered, uint32_t number)
{
    return number < numbered->items->len ? numbered->items->pdata[number] : NULL;
}

struct answers *answers_new(struct answer_tools *tools, pid_t pid)
{
    const struct task_ids ids = task_ids_of(pid);
    struct answers *answers = g_new(struct answers, 1);

    *answers = (struct answers){
        .tools = tools,
        .codes = numbered_new(hash_code, are_equal_codes, release_code),
        .contexts = numbered_new(hash_context, are_equal_contexts, release_context),
        .owners = class_cache_new(),
        .ids = ids,
    };
    return answers;
}

void answers_free(struct answers *answers)
{
    answers->tools->bytes -= answers->bytes;
    numbered_clear(&answers->codes);
    numbered_clear(&answers->contexts);
    class_cache_free(answers->owners);
    name_parts_clear(&answers->parts);
    task_ids_clear(&answers->ids);
    g_free(answers);
}

// Takes the item, and frees it unless it is new and has room.
static uint32_t number_of(struct answers *answers, struct numbered *numbered, void *item,
                          size_t bytes, GDestroyNotify release)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(numbered->numbers, item));

    if (known || answers->tools->bytes + bytes > MAX_BYTES) {
        answers->is_full |= !known;
        release(item);
        return known;
    }
    answers->bytes += bytes;
    answers->tools->bytes += bytes;
    g_hash_table_insert(numbered->numbers, item, GUINT_TO_POINTER(numbered->items->len));
    g_ptr_array_add(numbered->items, item);
    return numbered->items->len - 1;
}

static uint32_t number_code(struct answers *answers, struct code *code)
{
    if (code && !code->function)
        g_clear_pointer(&code, code_free);
    return code ? number_of(answers, &answers->codes, code, code->bytes, release_code)
                : CODE_UNKNOWN;
}

static uint32_t number_context(struct answers *answers, struct target *target,
                               const struct ruby *ruby, const struct call_question *question)
{
    struct ruby_reader *reader = answers->tools->reader;
    const pid_t tid = task_ids_translate(&answers->ids, (pid_t)question->tid);
    struct raw_sample *raw = ruby_reader_copy(reader, ruby, question->fiber, false);

    raw->instance = target->instance;
    raw->pid = (uint32_t)ruby->memory.pid;
    raw->tid = (uint32_t)tid;
    if (question->is_calling_c)
        ruby_reader_add_leaf(reader);
    ruby_reader_identify(reader, ruby);

    const struct labels *all = labeller_of_sample(target->labeller, ruby, raw, "");
    const struct label own[] = {{"thread", labels_find(all, "thread")},
                                {"endpoint", labels_find(all, "endpoint")}};
    struct context *context = g_new(struct context, 1);

    *context = (struct context){.tid = raw->tid, .own = labels_get(own, G_N_ELEMENTS(own))};
    return number_of(answers, &answers->contexts, context, CONTEXT_BYTES, release_context);
}

uint32_t answers_give(struct answers *answers, struct target *target,
                      const struct call_question *question)
{
    const struct call_method *method = &question->method;
    struct ruby ruby = target->ruby;

    // The budget for reads would leave a boot unnamed, and only the command itself waits for them.
    ruby.memory.account = NULL;
    switch (question->topic) {
    case TOPIC_CODE:
        return number_code(answers,
                           code_read(&ruby, answers->owners, &answers->parts, &question->frame));
    case TOPIC_C_METHOD:
        return number_code(answers,
                           code_read_c_method(&ruby, method->owner, method->id, method->called_id));
    case TOPIC_CONTEXT:
        return number_context(answers, target, &ruby, question);
    default:
        return CODE_UNKNOWN;
    }
}

bool answers_are_full(const struct answers *answers)
{
    return answers->is_full;
}

struct code *answers_code(const struct answers *answers, uint32_t number)
{
    return numbered_find(&answers->codes, number);
}

struct call_context answers_context(struct answers *answers, uint32_t number,
                                    const struct labels *process)
{
    struct context *context = numbered_find(&answers->contexts, number);

    if (!context)
        return (struct call_context){0, process};
    if (context->process != process) {
        g_autoptr(const_labels) with_thread =
            labels_with(process, "thread", labels_find(context->own, "thread"));

        g_clear_pointer(&context->whole, labels_unref);
        g_clear_pointer(&context->process, labels_unref);
        context->whole =
            labels_with(with_thread, "endpoint", labels_find(context->own, "endpoint"));
        context->process = labels_ref(process);
    }
    return (struct call_context){context->tid, context->whole};
}
