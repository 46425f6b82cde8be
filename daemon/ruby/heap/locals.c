#include "ruby/heap/locals.h"

#include "bpf/walk/stack.h"
#include "ruby/heap/contents.h"
#include "ruby/object.h"

#define ENVIRONMENT_OWN_WORDS 3
#define MAX_TABLE_READ        1024   // of one scope's variables, with the nameless ones
#define BLOCK_IS_IN_VARIABLE  0x0200 // VM_FRAME_FLAG_MODIFIED_BLOCK_PARAM
// In an iseq's body:
#define PARAMETER_FLAGS     2 // a word
#define HAS_BLOCK_PARAMETER (1U << 6)
#define BLOCK_PARAMETER     5 // the word whose upper half is its index

static bool read_environment(const struct memory *memory, uint64_t pointer,
                             struct ruby_environment *environment)
{
    return memory_read(memory, pointer - offsetof(struct ruby_environment, flags), environment,
                       sizeof(*environment));
}

bool ruby_activation_read(const struct ruby *ruby, uint64_t context,
                          const struct control_frame *frame, struct ruby_activation *activation)
{
    const struct memory *memory = &ruby->memory;
    uint64_t words[FRAME_ENVIRONMENT + 1];
    struct ruby_environment environment;

    if (!frame->address || !memory_read(memory, frame->address, words, sizeof(words)) ||
        words[FRAME_ISEQ] != frame->iseq)
        return false;
    *activation = (struct ruby_activation){words[FRAME_SELF], words[FRAME_ENVIRONMENT]};
    // Only its entry tells one C method from another.
    if (!frame->iseq && (!read_environment(memory, activation->environment, &environment) ||
                         environment.holder != frame->entry))
        return false;

    const uint64_t leaf = memory_word(memory, context + CONTEXT_FRAME * WORD_BYTES);
    return leaf && leaf <= frame->address;
}

// Ruby keeps variables of its own among them, without a name or with one such as `*`.
static bool is_visible(const GArray *locals, const char *name)
{
    if (!name || !(g_ascii_isalpha(*name) || *name == '_' || *name & 0x80))
        return false;
    for (guint i = 0; i < locals->len; i++) {
        if (g_str_equal(g_array_index(locals, struct ruby_local, i).name, name))
            return false;
    }
    return true;
}

static void add_scope(struct ruby_values *values, const struct iseq_parts *parts, uint64_t pointer,
                      const struct ruby_environment *environment, GArray *locals)
{
    struct heap_reader *reader = values->reader;
    const uint64_t first = pointer - (parts->locals.count + ENVIRONMENT_OWN_WORDS - 1) * WORD_BYTES;
    // A method's environment has the block that it was given in place of a parent.
    const bool holds_block =
        parts->words[PARAMETER_FLAGS] & HAS_BLOCK_PARAMETER && environment->parent &&
        (environment->flags & (RUBY_ENV_LOCAL | BLOCK_IS_IN_VARIABLE)) == RUBY_ENV_LOCAL;

    for (uint64_t i = 0;
         i < MIN(parts->locals.count, MAX_TABLE_READ) && locals->len < RUBY_MAX_LOCALS; i++) {
        const uint64_t id = heap_word(reader, parts->locals.address + i * WORD_BYTES);
        struct ruby_local local = {
            .name = ruby_values_name(values, id),
            .address = first + i * WORD_BYTES,
            .is_given_block = holds_block && i == parts->words[BLOCK_PARAMETER] >> 32,
        };

        if (is_visible(locals, local.name) &&
            heap_read(reader, local.address, &local.value, sizeof(local.value)) &&
            local.value != reader->layout->undefined)
            g_array_append_val(locals, local);
    }
}

// An environment that has left the stack names its own code, which for a binding that has gained
// variables is not the parent of the code inside.
static uint64_t code_of_scope(struct heap_reader *reader, uint64_t pointer,
                              const struct ruby_environment *environment, uint64_t otherwise)
{
    if (!(environment->flags & RUBY_ENV_ESCAPED))
        return otherwise;
    return heap_word(reader,
                     heap_word(reader, pointer + WORD_BYTES) + ENVIRONMENT_ISEQ * WORD_BYTES);
}

GArray *ruby_locals_read(struct ruby_values *values, const struct control_frame *frame,
                         const struct ruby_activation *activation)
{
    const struct ruby *ruby = values->reader->ruby;
    GArray *locals = g_array_new(FALSE, FALSE, sizeof(struct ruby_local));
    uint64_t pointer = activation->environment;
    uint64_t iseq = frame->iseq;

    ruby_values_begin(values);
    for (int scope = 0; frame->iseq && scope < WALK_MAX_SCOPES; scope++) {
        struct ruby_environment environment;
        struct ruby_object code;
        struct iseq_parts parts;

        if (!read_environment(&ruby->memory, pointer, &environment) ||
            !ruby_read_imemo(ruby, code_of_scope(values->reader, pointer, &environment, iseq),
                             RUBY_IMEMO_ISEQ, &code) ||
            !ruby_iseq_parts(values->reader, code.words[ISEQ_BODY], &parts))
            break;
        add_scope(values, &parts, pointer, &environment, locals);
        if (environment.flags & RUBY_ENV_LOCAL)
            break;
        pointer = environment.parent & ~UINT64_C(3);
        iseq = parts.words[ruby->vm->layout->body_parent / WORD_BYTES];
    }
    return locals;
}
