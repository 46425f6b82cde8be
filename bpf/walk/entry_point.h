// Which request or job a stack serves.
//
// The frames alone do not say: an action that only renders has no method, a template is rendered
// after its action has returned, and a method may be inherited. But each framework has one method
// through which all work passes, and whose receiver or first argument does say.
//
// A frame that *spans* is on its fiber's stack from the start of one request or job to its end:
//
//   RACK_SERVER  Puma's, Unicorn's, Falcon's or WEBrick's call of the app, or config.ru's
//   `call(env)` RACK_APP     A Sinatra, Grape or Roda app's own part ACTION       A Rails
//   controller's part ACTIVE_JOB, SIDEKIQ_JOB, RESQUE_JOB PERFORM      Any method of that name: it
//   is a job only if the daemon finds its class to be one
//
// These nest, as apps call apps and actions perform jobs. Only the outermost on a stack is there
// exactly once for a request. The other roles only *name* one, and may come any number of times:
//
//   SINATRA_ROUTE, GRAPE_ROUTE, RODA_ROUTE  The framework's call of a route's block
//   DELEGATOR                               A `call` that Forwardable wrote, as is an API's from
//                                           Grape 2.4 on. It counts only around a Grape route
#pragma once

#include "bpf/records.h"
#include "bpf/walk/object.h"

#define ENTRY_TEXT_WORDS 5
// An environment ends with three words of its own; the variables come before, in order.
#define ENVIRONMENT_WORDS     3
#define DISPATCH_VARIABLES    3 // name, request, response
#define EXECUTE_JOB_VARIABLES 2 // job, arguments

WALK_INLINE bool entry_role_is_route(enum raw_role role)
{
    return role == RAW_ROLE_SINATRA_ROUTE || role == RAW_ROLE_GRAPE_ROUTE ||
           role == RAW_ROLE_RODA_ROUTE;
}

WALK_INLINE bool entry_role_spans(enum raw_role role)
{
    return role != RAW_ROLE_NONE && role != RAW_ROLE_UNREADABLE && role != RAW_ROLE_DELEGATOR &&
           !entry_role_is_route(role);
}

WALK_INLINE bool entry_role_is_rack(enum raw_role role)
{
    return role == RAW_ROLE_RACK_SERVER || role == RAW_ROLE_RACK_APP || role == RAW_ROLE_DELEGATOR;
}

// A JIT may hold the leaf's variables in registers, and leave older values on the stack. A frame's
// receiver is always in place.
WALK_INLINE bool entry_role_counts_in_leaf(enum raw_role role)
{
    return role == RAW_ROLE_PERFORM || entry_role_is_rack(role);
}

// `suffix` is a literal, of at most ENTRY_TEXT_WORDS words. Returns `result`, a role or a label,
// if the text ends with it; else RAW_ROLE_NONE or RAW_ROLE_UNREADABLE.
WALK_INLINE __u32 entry_match_suffix(const struct memory *memory, const struct ruby_bytes *text,
                                     const char *suffix, __u32 size, __u32 result)
{
    __u64 expected[ENTRY_TEXT_WORDS] = {0};
    __u64 found[ENTRY_TEXT_WORDS] = {0};

    if (text->length < size)
        return RAW_ROLE_NONE;
    if (!memory_read(memory, text->address + text->length - size, found, size))
        return RAW_ROLE_UNREADABLE;
    __builtin_memcpy(expected, suffix, size);
    return (found[0] ^ expected[0]) | (found[1] ^ expected[1]) | (found[2] ^ expected[2]) |
                   (found[3] ^ expected[3]) | (found[4] ^ expected[4])
               ? RAW_ROLE_NONE
               : result;
}

#define IF_ENDS_WITH(text, suffix, result)                                                         \
    entry_match_suffix(memory, text, suffix, sizeof(suffix) - 1, result)
#define IF_EQUALS(text, other, result)                                                             \
    ((text)->length == sizeof(other) - 1 ? IF_ENDS_WITH(text, other, result) : 0)

// The labels that are worth a look at the path.
enum entry_label {
    LABEL_OTHER = RAW_ROLE_NONE,
    LABEL_UNREADABLE = RAW_ROLE_UNREADABLE,
    LABEL_PERFORM,
    LABEL_DISPATCH,
    LABEL_PERFORM_NOW,
    LABEL_EXECUTE_JOB,
    LABEL_CALL,
    LABEL_CALL_BANG,
    LABEL_HANDLE_REQUEST,
    LABEL_PROCESS_CLIENT,
    LABEL_SERVICE,
    LABEL_RODA_MAIN,
    LABEL_RODA_MATCH,
    LABEL_SINATRA_BLOCK,
    LABEL_GRAPE_BLOCK,
};

WALK_INLINE enum entry_label entry_label_of_method(const struct memory *memory,
                                                   const struct ruby_bytes *label)
{
    return IF_EQUALS(label, "perform", LABEL_PERFORM)
        ?: IF_EQUALS(label, "dispatch", LABEL_DISPATCH)
        ?: IF_EQUALS(label, "perform_now", LABEL_PERFORM_NOW)
        ?: IF_EQUALS(label, "execute_job", LABEL_EXECUTE_JOB)
        ?: IF_EQUALS(label, "call", LABEL_CALL)
        ?: IF_EQUALS(label, "call!", LABEL_CALL_BANG)
        ?: IF_EQUALS(label, "handle_request", LABEL_HANDLE_REQUEST)
        ?: IF_EQUALS(label, "process_client", LABEL_PROCESS_CLIENT)
        ?: IF_EQUALS(label, "service", LABEL_SERVICE)
        ?: IF_EQUALS(label, "_roda_handle_main_route", LABEL_RODA_MAIN)
        ?: IF_EQUALS(label, "if_match", LABEL_RODA_MATCH)
        ?: IF_EQUALS(label, "always", LABEL_RODA_MATCH);
}

WALK_INLINE enum entry_label entry_label_of_block(const struct memory *memory,
                                                  const struct ruby_bytes *label)
{
    return IF_EQUALS(label, "block in compile!", LABEL_SINATRA_BLOCK)
        ?: IF_EQUALS(label, "block (2 levels) in generate_api_method", LABEL_GRAPE_BLOCK)
        ?: IF_EQUALS(label, "block in execute", LABEL_GRAPE_BLOCK); // from Grape 3.0 on
}

WALK_INLINE enum raw_role entry_role_by_path(const struct memory *memory, enum entry_label label,
                                             const struct ruby_bytes *path, __u32 parameters)
{
    switch (label) {
    case LABEL_PERFORM:
        return IF_ENDS_WITH(path, "resque/job.rb", RAW_ROLE_RESQUE_JOB) ?: RAW_ROLE_PERFORM;
    case LABEL_DISPATCH:
        return IF_ENDS_WITH(path, "action_controller/metal.rb", RAW_ROLE_ACTION);
    case LABEL_PERFORM_NOW:
        return IF_ENDS_WITH(path, "active_job/execution.rb", RAW_ROLE_ACTIVE_JOB);
    case LABEL_EXECUTE_JOB:
        return IF_ENDS_WITH(path, "sidekiq/processor.rb", RAW_ROLE_SIDEKIQ_JOB)
                   ?: IF_ENDS_WITH(path, "sidekiq/testing.rb", RAW_ROLE_SIDEKIQ_JOB);
    case LABEL_CALL:
        return (parameters == 1 ? IF_ENDS_WITH(path, ".ru", RAW_ROLE_RACK_SERVER) : 0)
            ?: IF_ENDS_WITH(path, "protocol/rack/adapter/generic.rb", RAW_ROLE_RACK_SERVER)
            ?: IF_ENDS_WITH(path, "protocol/rack/adapter/rack2.rb", RAW_ROLE_RACK_SERVER)
            ?: IF_ENDS_WITH(path, "grape/api.rb", RAW_ROLE_RACK_APP)
            ?: IF_ENDS_WITH(path, "/forwardable.rb", RAW_ROLE_DELEGATOR);
    case LABEL_CALL_BANG:
        return IF_ENDS_WITH(path, "sinatra/base.rb", RAW_ROLE_RACK_APP);
    case LABEL_HANDLE_REQUEST:
        return IF_ENDS_WITH(path, "puma/request.rb", RAW_ROLE_RACK_SERVER)
                   ?: IF_ENDS_WITH(path, "puma/response.rb",
                                   RAW_ROLE_RACK_SERVER); // from Puma 8 on
    case LABEL_PROCESS_CLIENT:
        return IF_ENDS_WITH(path, "unicorn/http_server.rb", RAW_ROLE_RACK_SERVER);
    case LABEL_SERVICE:
        return IF_ENDS_WITH(path, "/handler/webrick.rb", RAW_ROLE_RACK_SERVER);
    case LABEL_RODA_MAIN:
        return IF_ENDS_WITH(path, "/roda.rb", RAW_ROLE_RACK_APP);
    case LABEL_RODA_MATCH:
        return IF_ENDS_WITH(path, "roda/request.rb", RAW_ROLE_RODA_ROUTE)
                   ?: IF_ENDS_WITH(path, "/roda.rb", RAW_ROLE_RODA_ROUTE); // in older ones
    case LABEL_SINATRA_BLOCK:
        return IF_ENDS_WITH(path, "sinatra/base.rb", RAW_ROLE_SINATRA_ROUTE);
    case LABEL_GRAPE_BLOCK:
        return IF_ENDS_WITH(path, "grape/endpoint.rb", RAW_ROLE_GRAPE_ROUTE);
    default:
        return RAW_ROLE_NONE;
    }
}

// `body` is that of the frame's iseq.
WALK_INLINE enum raw_role entry_role_of(const struct memory *memory,
                                        const struct walk_layout *layout,
                                        const __u64 body[BODY_WORDS])
{
    const __u32 type = (__u32)body[BODY_TYPE_AND_SIZE];
    struct ruby_object string;
    struct ruby_bytes text;

    if (type != ISEQ_METHOD && type != ISEQ_BLOCK)
        return RAW_ROLE_NONE;
    if (!walk_object(memory, layout, body[BODY_LABEL], &string))
        return RAW_ROLE_UNREADABLE;
    if (!walk_string(layout, &string, &text))
        return RAW_ROLE_NONE;

    const enum entry_label label = type == ISEQ_METHOD ? entry_label_of_method(memory, &text)
                                                       : entry_label_of_block(memory, &text);
    if (label == LABEL_OTHER)
        return RAW_ROLE_NONE;
    if (label == LABEL_UNREADABLE || !walk_path(memory, layout, body[BODY_PATH], &string))
        return RAW_ROLE_UNREADABLE;
    return walk_string(layout, &string, &text)
               ? entry_role_by_path(memory, label, &text, body[BODY_PARAMETERS] >> 32)
               : RAW_ROLE_NONE;
}

#undef IF_ENDS_WITH
#undef IF_EQUALS

WALK_INLINE __u64 entry_first_variable(const struct memory *memory, __u64 ep, __u64 variables)
{
    __u64 value;
    const __u64 address = ep - (ENVIRONMENT_WORDS - 1 + variables) * sizeof(value);

    return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

// The controller, app or job of the control frame at `address`, or 0. For an action, sets its name.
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
    if (role == RAW_ROLE_RESQUE_JOB || role == RAW_ROLE_DELEGATOR)
        return walk_type(klass) == RUBY_T_CLASS || walk_type(klass) == RUBY_T_MODULE ? ENTRY_FOUND
                                                                                     : ENTRY_NONE;
    if (walk_type(klass) == RUBY_T_CLASS) // a controller's class dispatches too, as an API's does
        return role == RAW_ROLE_ACTION || role == RAW_ROLE_RACK_APP ? ENTRY_FOUND : ENTRY_NONE;
    return walk_class(memory, layout, klass->words[OBJECT_CLASS], klass) ? ENTRY_FOUND
                                                                         : ENTRY_UNREADABLE;
}
