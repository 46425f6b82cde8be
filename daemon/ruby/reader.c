#include "ruby/reader.h"

#include <string.h>

#include "bpf/walk/entry_frames.h"
#include "bpf/walk/thread.h"

#define MEMO_SETS     4096
#define PARKED_COPIES 3

struct ruby_reader {
    struct walk walk;
    struct memo_stamps stamps;
    uint32_t gc_flags;
    struct memo_set memo[MEMO_SETS];
};

struct ruby_reader *ruby_reader_new(void)
{
    return g_new0(struct ruby_reader, 1);
}

void ruby_reader_free(struct ruby_reader *reader)
{
    g_free(reader);
}

struct raw_sample *ruby_reader_copy(struct ruby_reader *reader, const struct ruby *ruby,
                                    uint64_t context, bool skips_leaf)
{
    const struct memory *memory = &ruby->memory;
    struct walk *walk = &reader->walk;
    const struct walk_layout *layout = &walk->layout;
    struct raw_sample *sample = &walk->sample;
    struct walk_thread thread;

    walk->layout = ruby->vm->walk;
    walk->leaf = walk->root = 0;
    memset(sample, 0, offsetof(struct raw_sample, frames));
    if (walk_thread_of_context(memory, layout, context, &thread) != WALK_FOUND)
        return sample;
    walk_thread_name(memory, layout, &thread, &sample->thread_name);
    if (!walk_begin(memory, walk, &thread))
        return sample;
    if (skips_leaf)
        walk->next += layout->frame_size;
    walk_gc_flags(memory, layout, layout->gc_flags, &reader->gc_flags);
    sample->gc = walk_gc_phase(memory, layout, &thread,
                               walk_heap_of(memory, layout, &thread, reader->gc_flags));
    for (int step = 0; step < WALK_MAX_STEPS && walk_next(memory, walk); step++)
        continue;
    return sample;
}

void ruby_reader_add_leaf(struct ruby_reader *reader)
{
    struct walk *walk = &reader->walk;
    const size_t kept = MIN(walk->sample.depth, RAW_MAX_FRAMES);

    memmove(walk->sample.frames + 1, walk->sample.frames, kept * sizeof(*walk->sample.frames));
    memmove(walk->distances + 1, walk->distances, kept * sizeof(*walk->distances));
    walk->sample.frames[0] = (struct raw_frame){.kind = RAW_FRAME_TORN};
    walk->sample.depth = kept + 1;
}

static struct memo_set *set_of(struct ruby_reader *reader, uint64_t key)
{
    return &reader->memo[(key >> 32) % MEMO_SETS];
}

static bool recall(struct ruby_reader *reader, struct raw_frame *frame)
{
    const uint64_t key = memo_key(&reader->stamps, frame);

    return memo_set_recall(set_of(reader, key), key, &reader->stamps, frame) != MEMO_UNKNOWN;
}

static void identify(struct ruby_reader *reader, const struct memory *memory,
                     struct raw_frame *frame)
{
    const struct walk_layout *layout = &reader->walk.layout;
    struct identity identity;

    frame->kind = walk_unwrap_entry(memory, layout, frame);
    if (frame->kind != RAW_FRAME_CODE || recall(reader, frame))
        return;
    frame->kind = identity_of(memory, layout, frame, &identity);
    if (frame->kind != RAW_FRAME_CODE)
        return;
    frame->identity =
        memo_compose(&reader->stamps, &identity, entry_role_of(memory, layout, identity.body));

    const uint64_t key = memo_key(&reader->stamps, frame);
    memo_set_remember(set_of(reader, key), key, &reader->stamps, frame->identity,
                      identity.old ? MEMO_OLD : MEMO_YOUNG);
}

void ruby_reader_identify(struct ruby_reader *reader, const struct ruby *ruby)
{
    struct walk *walk = &reader->walk;
    struct entry_frames entry_frames = {0};

    memo_stamp(&ruby->memory, &walk->layout, &walk->sample, reader->gc_flags, &(__u64){0},
               &reader->stamps);
    for (uint32_t i = 0; i < walk->sample.depth; i++) {
        struct raw_frame *frame = &walk->sample.frames[i];
        if (frame->kind == RAW_FRAME_CODE && !recall(reader, frame))
            identify(reader, &ruby->memory, frame);
        if (entry_frame_role(frame))
            entry_frames_add(&entry_frames, walk, i);
    }
    entry_frames_take_route(&ruby->memory, &entry_frames, walk);
    while (entry_frames_take(&ruby->memory, &entry_frames, walk, &reader->stamps))
        continue;
}

struct raw_sample *ruby_reader_copy_name(struct ruby_reader *reader, const struct ruby *ruby,
                                         uint64_t thread)
{
    struct raw_sample *sample = ruby_reader_copy(reader, ruby, 0, false);

    walk_thread_name(&ruby->memory, &ruby->vm->walk, &(struct walk_thread){.address = thread},
                     &sample->thread_name);
    return sample;
}

struct raw_sample *ruby_reader_give_up(struct ruby_reader *reader, const struct ruby *ruby,
                                       uint64_t thread)
{
    struct raw_sample *sample = ruby_reader_copy_name(reader, ruby, thread);

    walk_push(&reader->walk, RAW_FRAME_UNREADABLE);
    return sample;
}

struct control_frame ruby_reader_control_frame(const struct ruby_reader *reader, uint32_t index)
{
    const struct walk *walk = &reader->walk;

    if (index >= walk->sample.depth || walk->sample.frames[index].kind != RAW_FRAME_CODE)
        return (struct control_frame){0};

    const struct raw_frame *frame = &walk->sample.frames[index];
    return (struct control_frame){walk->leaf + walk->distances[index], frame->iseq, frame->entry};
}

static uint64_t hash_words(const __u64 *words, uint64_t size)
{
    uint64_t hash = 1;

    for (size_t i = 0; i < size / sizeof(*words); i++)
        hash = identity_mix(hash, words[i]);
    return hash;
}

struct raw_sample *ruby_reader_copy_parked(struct ruby_reader *reader, const struct ruby *ruby,
                                           uint64_t thread, uint64_t context)
{
    struct raw_sample *sample = NULL;
    uint64_t before = 0;

    for (int i = 0; i < PARKED_COPIES; i++) {
        struct ruby_thread found;

        sample = ruby_reader_copy(reader, ruby, context, false);
        const uint64_t hash =
            hash_words((const __u64 *)sample->frames, sample->depth * sizeof(*sample->frames));
        if ((i > 0 && hash != before) || !ruby_thread_read(ruby, thread, &found) ||
            found.inner_tid || found.context != context)
            return NULL;
        before = hash;
    }
    return sample;
}

struct stack_print ruby_reader_print(const struct ruby_reader *reader)
{
    const struct walk_window *window = &reader->walk.frame_window;

    if (!reader->walk.sample.depth || window->start != reader->walk.leaf)
        return (struct stack_print){0};
    return (struct stack_print){window->start, window->size,
                                hash_words(window->words, window->size)};
}

bool stack_print_holds(const struct stack_print *print, const struct ruby *ruby)
{
    __u64 words[WALK_WINDOW_SIZE / sizeof(__u64)];

    return print->size && memory_read(&ruby->memory, print->start, words, print->size) &&
           hash_words(words, print->size) == print->hash;
}
