#include "extension/numbers.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf/walk/identity.h"
#include "bpf/walk/stack.h"
#include "extension/channel.h"

// What is in use between two steps of marking may still go in that collection, so the end of the
// marking ends an era too.
void numbers_update_eras(struct numbers *numbers)
{
    const __u64 *counts = walk_words(numbers->layout->gc_counts); // minor, major
    const __u32 flags = *(const __u32 *)walk_words(numbers->layout->gc_flags);
    const bool is_marking = (flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING;

    numbers->era = (counts[0] + counts[1]) << 2 | 2 | is_marking;
    numbers->old_era = counts[1] << 2 | is_marking;
}

static struct answer *find_answer(struct numbers *numbers, __u64 key)
{
    for (__u64 at = key >> 32;; at++) {
        struct answer *answer = &numbers->answers[at % NUMBERS_ANSWERS];
        if (answer->key == key || !answer->key)
            return answer;
    }
}

__attribute__((noinline)) static __u32 ask(struct numbers *numbers, __u64 key,
                                           struct call_question question)
{
    const int programs_errno = errno;

    if (!channel_is_answered(numbers->file))
        return CODE_UNKNOWN;
    if (question.topic == TOPIC_CONTEXT)
        question.tid = (__u32)syscall(SYS_gettid);
    const bool is_answered = channel_ask(numbers->file, &question);
    errno = programs_errno;
    if (!is_answered)
        return CODE_UNKNOWN;
    // By then most are of eras that have ended.
    if (++numbers->answer_count > NUMBERS_ANSWERS / 2) {
        __builtin_memset(numbers->answers, 0, sizeof(numbers->answers));
        numbers->answer_count = 1;
    }
    *find_answer(numbers, key) = (struct answer){key, numbers->file->answer};
    return numbers->file->answer;
}

static __u64 key_of(enum call_topic topic, __u64 hash, __u64 era)
{
    return identity_mix(identity_mix(hash, topic), era) | 1;
}

static void identify(struct numbers *numbers, struct raw_frame *frame, struct seen_code *seen)
{
    struct identity identity;

    *seen = (struct seen_code){.iseq = frame->iseq, .entry = frame->entry};
    if (identity_of(NULL, numbers->layout, frame, &identity) != RAW_FRAME_CODE)
        return;

    const __u64 era = identity.is_vouched ? 0 : identity.old ? numbers->old_era : numbers->era;
    const __u64 key = key_of(TOPIC_CODE, identity.hash, era);
    const struct answer *answer = find_answer(numbers, key);

    frame->identity = identity_hash(&identity);
    seen->start = (__u32)identity.body[BODY_CODE];
    seen->role = entry_role_of(NULL, numbers->layout, identity.body);
    seen->number = answer->key
                       ? answer->number
                       : ask(numbers, key, (struct call_question){TOPIC_CODE, .frame = *frame});
    seen->era = seen->number == CODE_UNKNOWN ? 0 : numbers->era;
}

const struct seen_code *numbers_of_code(struct numbers *numbers, struct raw_frame *frame)
{
    static const struct seen_code unknown;

    if (frame->kind != RAW_FRAME_CODE ||
        walk_unwrap_entry(NULL, numbers->layout, frame) != RAW_FRAME_CODE)
        return &unknown;

    const __u64 hash = identity_mix(identity_mix(1, frame->iseq), frame->entry);
    struct seen_code *seen = &numbers->seen[(hash >> 32) % NUMBERS_SEEN];
    if (seen->iseq != frame->iseq || seen->entry != frame->entry || seen->era != numbers->era)
        identify(numbers, frame, seen);
    return seen;
}

__u32 numbers_of_c_method(struct numbers *numbers, const struct call_method *method)
{
    struct ruby_object owner;

    if (!walk_object(NULL, numbers->layout, method->owner, &owner))
        return CODE_UNKNOWN;

    const __u64 key = key_of(
        TOPIC_C_METHOD,
        identity_mix(identity_mix(identity_mix(1, method->owner), method->id), method->called_id),
        walk_is_old(numbers->layout, &owner) ? numbers->old_era : numbers->era);
    const struct answer *answer = find_answer(numbers, key);
    return answer->key
               ? answer->number
               : ask(numbers, key, (struct call_question){TOPIC_C_METHOD, .method = *method});
}

__u32 numbers_of_context(struct numbers *numbers, const __u64 *fiber, __u64 subjects,
                         bool is_calling_c)
{
    const struct walk_layout *layout = numbers->layout;
    const __u64 thread = fiber[layout->context_thread_word];
    const __u64 name = layout->thread_name ? *walk_words(thread + layout->thread_name) : 0;
    const __u64 key =
        key_of(TOPIC_CONTEXT, identity_mix(identity_mix(subjects, thread), name), numbers->era);
    const struct answer *answer = find_answer(numbers, key);

    return answer->key ? answer->number
                       : ask(numbers, key,
                             (struct call_question){TOPIC_CONTEXT, .fiber = (__u64)fiber,
                                                    .is_calling_c = is_calling_c});
}
