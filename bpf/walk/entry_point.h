// Which request or job a stack serves.
//
// The frames alone do not say: an action that only renders has no method, a template is rendered
// after its action has returned, and a method may be inherited. But each framework has one method
// through which all work passes, and whose receiver or first argument does say.
#pragma once

#include "bpf/records.h"
#include "bpf/walk/object.h"

#define ENTRY_TEXT_WORDS 4
// An environment ends with three words of its own; the variables come before, in order.
#define ENVIRONMENT_WORDS     3
#define DISPATCH_VARIABLES    3 // name, request, response
#define EXECUTE_JOB_VARIABLES 2 // job, arguments

// `suffix` is a literal, of at most ENTRY_TEXT_WORDS words.
WALK_INLINE bool entry_text_ends_with(const struct memory *memory, const struct ruby_bytes *text,
                                      const char *suffix, __u32 size)
{
    __u64 expected[ENTRY_TEXT_WORDS] = {0};
    __u64 found[ENTRY_TEXT_WORDS] = {0};

    if (text->length < size ||
        !memory_read(memory, text->address + text->length - size, found, size))
        return false;
    __builtin_memcpy(expected, suffix, size);
    return ((found[0] ^ expected[0]) | (found[1] ^ expected[1]) | (found[2] ^ expected[2]) |
            (found[3] ^ expected[3])) == 0;
}

#define ENDS_WITH(text, suffix) entry_text_ends_with(memory, text, suffix, sizeof(suffix) - 1)
#define EQUALS(text, other)     ((text)->length == sizeof(other) - 1 && ENDS_WITH(text, other))

// `body` is that of the frame's iseq.
WALK_INLINE enum raw_role entry_role_of(const struct memory *memory,
                                        const struct walk_layout *layout,
                                        const __u64 body[BODY_WORDS])
{
    struct ruby_object string;
    struct ruby_bytes label;
    struct ruby_bytes path;

    if ((__u32)body[BODY_TYPE_AND_SIZE] != ISEQ_METHOD ||
        !walk_object(memory, layout, body[BODY_LABEL], &string) ||
        !walk_string(layout, &string, &label))
        return RAW_ROLE_NONE;
    if (EQUALS(&label, "perform"))
        return RAW_ROLE_PERFORM;

    const enum raw_role role = EQUALS(&label, "dispatch")      ? RAW_ROLE_ACTION
                               : EQUALS(&label, "perform_now") ? RAW_ROLE_ACTIVE_JOB
                               : EQUALS(&label, "execute_job") ? RAW_ROLE_SIDEKIQ_JOB
                                                               : RAW_ROLE_NONE;
    if (!role || !walk_path(memory, layout, body[BODY_PATH], &string) ||
        !walk_string(layout, &string, &path))
        return RAW_ROLE_NONE;
    if (role == RAW_ROLE_ACTION)
        return ENDS_WITH(&path, "action_controller/metal.rb") ? role : RAW_ROLE_NONE;
    if (role == RAW_ROLE_ACTIVE_JOB)
        return ENDS_WITH(&path, "active_job/execution.rb") ? role : RAW_ROLE_NONE;
    return ENDS_WITH(&path, "sidekiq/processor.rb") || ENDS_WITH(&path, "sidekiq/testing.rb")
               ? role
               : RAW_ROLE_NONE;
}

#undef ENDS_WITH
#undef EQUALS

WALK_INLINE __u64 entry_first_variable(const struct memory *memory, __u64 ep, __u64 variables)
{
    __u64 value;
    const __u64 address = ep - (ENVIRONMENT_WORDS - 1 + variables) * sizeof(value);

    return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

// Reads the class of the controller or job from the control frame at `address`, and for an action
// its name. False if there is none.
WALK_INLINE bool entry_read(const struct memory *memory, const struct walk_layout *layout,
                            __u64 address, enum raw_role role, struct ruby_object *klass,
                            struct raw_sample *sample)
{
    __u64 control[FRAME_ENVIRONMENT + 1];

    if (!memory_read(memory, address, control, sizeof(control)))
        return false;
    const __u64 ep = control[FRAME_ENVIRONMENT];
    const __u64 subject = role == RAW_ROLE_SIDEKIQ_JOB
                              ? entry_first_variable(memory, ep, EXECUTE_JOB_VARIABLES)
                              : control[FRAME_SELF];
    if (!walk_object(memory, layout, subject, klass))
        return false;
    if (role == RAW_ROLE_ACTION) {
        sample->action_name = entry_first_variable(memory, ep, DISPATCH_VARIABLES);
        walk_text(memory, layout, sample->action_name, &sample->action);
    }
    if (walk_type(klass) == RUBY_T_CLASS) // a controller's class dispatches too
        return role == RAW_ROLE_ACTION;
    return walk_class(memory, layout, klass->words[OBJECT_CLASS], klass);
}
