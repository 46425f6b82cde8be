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

// `suffix` is a literal, of at most ENTRY_TEXT_WORDS words. Returns `role` if the text ends with
// it.
WALK_INLINE enum raw_role entry_role_by_suffix(const struct memory *memory,
                                               const struct ruby_bytes *text, const char *suffix,
                                               __u32 size, enum raw_role role)
{
    __u64 expected[ENTRY_TEXT_WORDS] = {0};
    __u64 found[ENTRY_TEXT_WORDS] = {0};

    if (text->length < size)
        return RAW_ROLE_NONE;
    if (!memory_read(memory, text->address + text->length - size, found, size))
        return RAW_ROLE_UNREADABLE;
    __builtin_memcpy(expected, suffix, size);
    return (found[0] ^ expected[0]) | (found[1] ^ expected[1]) | (found[2] ^ expected[2]) |
                   (found[3] ^ expected[3])
               ? RAW_ROLE_NONE
               : role;
}

#define IF_ENDS_WITH(text, suffix, role)                                                           \
    entry_role_by_suffix(memory, text, suffix, sizeof(suffix) - 1, role)
#define IF_EQUALS(text, other, role)                                                               \
    ((text)->length == sizeof(other) - 1 ? IF_ENDS_WITH(text, other, role) : RAW_ROLE_NONE)

// `body` is that of the frame's iseq.
WALK_INLINE enum raw_role entry_role_of(const struct memory *memory,
                                        const struct walk_layout *layout,
                                        const __u64 body[BODY_WORDS])
{
    struct ruby_object string;
    struct ruby_bytes label;
    struct ruby_bytes path;

    if ((__u32)body[BODY_TYPE_AND_SIZE] != ISEQ_METHOD)
        return RAW_ROLE_NONE;
    if (!walk_object(memory, layout, body[BODY_LABEL], &string))
        return RAW_ROLE_UNREADABLE;
    if (!walk_string(layout, &string, &label))
        return RAW_ROLE_NONE;

    const enum raw_role role = IF_EQUALS(&label, "perform", RAW_ROLE_PERFORM)
        ?: IF_EQUALS(&label, "dispatch", RAW_ROLE_ACTION)
        ?: IF_EQUALS(&label, "perform_now", RAW_ROLE_ACTIVE_JOB)
        ?: IF_EQUALS(&label, "execute_job", RAW_ROLE_SIDEKIQ_JOB);
    if (role == RAW_ROLE_NONE || role == RAW_ROLE_PERFORM || role == RAW_ROLE_UNREADABLE)
        return role;
    if (!walk_path(memory, layout, body[BODY_PATH], &string))
        return RAW_ROLE_UNREADABLE;
    if (!walk_string(layout, &string, &path))
        return RAW_ROLE_NONE;
    if (role == RAW_ROLE_ACTION)
        return IF_ENDS_WITH(&path, "action_controller/metal.rb", role);
    if (role == RAW_ROLE_ACTIVE_JOB)
        return IF_ENDS_WITH(&path, "active_job/execution.rb", role);
    return IF_ENDS_WITH(&path, "sidekiq/processor.rb", role)
               ?: IF_ENDS_WITH(&path, "sidekiq/testing.rb", role);
}

#undef IF_ENDS_WITH
#undef IF_EQUALS

WALK_INLINE __u64 entry_first_variable(const struct memory *memory, __u64 ep, __u64 variables)
{
    __u64 value;
    const __u64 address = ep - (ENVIRONMENT_WORDS - 1 + variables) * sizeof(value);

    return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

// The controller or job of the control frame at `address`, or 0. For an action, sets its name.
WALK_INLINE __u64 entry_subject(const struct memory *memory, __u64 address, enum raw_role role,
                                __u64 *action_name)
{
    __u64 control[FRAME_ENVIRONMENT + 1];

    if (!memory_read(memory, address, control, sizeof(control)))
        return 0;
    const __u64 ep = control[FRAME_ENVIRONMENT];
    if (role == RAW_ROLE_ACTION)
        *action_name = entry_first_variable(memory, ep, DISPATCH_VARIABLES);
    return role == RAW_ROLE_SIDEKIQ_JOB ? entry_first_variable(memory, ep, EXECUTE_JOB_VARIABLES)
                                        : control[FRAME_SELF];
}

// Copies a string's text, or that of a symbol that the collector could free. False if it has none,
// unless it is no object at all. `object` is only room to work in.
WALK_INLINE bool entry_read_action(const struct memory *memory, const struct walk_layout *layout,
                                   __u64 name, struct ruby_object *object, struct raw_text *text)
{
    text->length = 0;
    if (!walk_is_pointer(name))
        return name != 0;
    if (!walk_object(memory, layout, name, object))
        return false;
    walk_text(memory, layout,
              walk_type(object) == RUBY_T_SYMBOL ? object->words[SYMBOL_NAME] : name, text);
    return text->length != 0;
}

enum entry_found {
    ENTRY_FOUND,
    ENTRY_NONE,
    ENTRY_UNREADABLE,
};

WALK_INLINE enum entry_found entry_read_class(const struct memory *memory,
                                              const struct walk_layout *layout, __u64 subject,
                                              enum raw_role role, struct ruby_object *klass)
{
    if (subject && !walk_is_pointer(subject))
        return ENTRY_NONE;
    if (!walk_object(memory, layout, subject, klass))
        return ENTRY_UNREADABLE;
    if (walk_type(klass) == RUBY_T_CLASS) // a controller's class dispatches too
        return role == RAW_ROLE_ACTION ? ENTRY_FOUND : ENTRY_NONE;
    return walk_class(memory, layout, klass->words[OBJECT_CLASS], klass) ? ENTRY_FOUND
                                                                         : ENTRY_UNREADABLE;
}
