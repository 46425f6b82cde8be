#include "ruby/code.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "bpf/walk/memo.h"
#include "bpf/walk/stack.h"
#include "process/shortage.h"
#include "ruby/class.h"
#include "ruby/frame_name.h"

// What an entry takes beyond itself and its text: table slots, a function and a frame or two.
#define ENTRY_OVERHEAD 256
// A class is named soon after it is made, or hardly ever: Rails' views never are.
#define YOUNG_CLASS_NS    (5 * NS_PER_SECOND)
#define OLD_CLASS_REST_NS NS_PER_SECOND
#define NAMELESS          1 // the hash of an empty name

void code_free(struct code *code)
{
    for (uint32_t i = 0; i < code->line_count; i++)
        g_clear_pointer(&code->lines[i].frame, frame_unref);
    g_clear_pointer(&code->first_frame, frame_unref);
    g_clear_pointer(&code->function, function_unref);
    g_free(code->owner);
    g_free(code);
}

// A file's first line of 0 means none. Its clauses have that line too, and its name, like `<main>`.
static const struct function *function_of(const struct frame_name *named)
{
    const enum iseq_type type = named->iseq.type;
    const bool is_file = type == ISEQ_TOP || type == ISEQ_MAIN ||
                         ((type == ISEQ_RESCUE || type == ISEQ_ENSURE) && named->name[0] == '<');

    return named->has_lines && named->first_line == 0 && !is_file
               ? function_get_at_zero(named->name, named->file)
               : function_get(named->name, named->file, named->first_line);
}

static struct code *code_new(const struct frame_name *named, const GArray *spans)
{
    const uint32_t line_count = spans ? spans->len : 0;
    const size_t size = sizeof(struct code) + line_count * sizeof(struct code_line);
    struct code *code = g_malloc0(size);

    code->bytes = size + ENTRY_OVERHEAD;
    if (!named)
        return code;
    code->bytes += strlen(named->name) + strlen(named->file);
    code->function = function_of(named);
    code->replaces_caller = named->replaces_caller;
    code->is_anonymous = named->anonymous_owner != 0;
    code->start = (uint32_t)named->iseq.code;
    code->size = named->iseq.size;
    code->line_count = line_count;
    for (uint32_t i = 0; i < line_count; i++)
        code->lines[i].span = g_array_index(spans, struct line_span, i);
    return code;
}

static bool has_identity(const struct ruby *ruby, const struct raw_frame *frame,
                         struct identity *identity)
{
    return identity_of(&ruby->memory, &ruby->vm->walk, frame, identity) == RAW_FRAME_CODE &&
           identity_hash(identity) == (frame->identity & IDENTITY_HASH_MASK);
}

bool code_identify_late(const struct ruby *ruby, struct raw_frame *frame)
{
    const struct memory *memory = &ruby->memory;
    const struct walk_layout *layout = &ruby->vm->walk;
    static const struct raw_sample any;
    struct raw_frame late = *frame;
    struct identity identity;
    struct memo_stamps stamps;
    uint32_t gc_flags;

    late.identity = 0;
    if (!frame->identity || walk_unwrap_entry(memory, layout, &late) != RAW_FRAME_CODE ||
        identity_of(memory, layout, &late, &identity) != RAW_FRAME_CODE)
        return false;

    const enum raw_role role = entry_role_of(memory, layout, identity.body);
    if (!walk_gc_flags(memory, layout, layout->gc_flags, &gc_flags))
        return false;
    memo_stamp(memory, layout, &any, gc_flags, &(__u64){0}, &stamps);
    if (!stamps.writable || memo_era(&stamps, false) != frame->identity)
        return false;
    late.kind = RAW_FRAME_CODE;
    late.identity = memo_compose(&stamps, &identity, role);
    *frame = late;
    return true;
}

// 0 if it cannot be read, or if the owner is not all that the frame's era is there for.
static uint64_t owner_name(const struct ruby *ruby, struct class_cache *owners, uint64_t owner,
                           const struct raw_frame *frame)
{
    const uint64_t era = frame->identity & IDENTITY_ERA_MASK;
    const char *prefix = owner && era && !(frame->identity & IDENTITY_HAS_TEXT)
                             ? class_cache_prefix(owners, ruby, owner, owner ^ era)
                             : NULL;
    uint64_t hash = prefix ? NAMELESS : 0;

    for (; prefix && *prefix; prefix++)
        hash = identity_mix(hash, (uint8_t)*prefix);
    return hash;
}

bool code_outlasts_era(const struct code *code, const struct ruby *ruby, struct class_cache *owners,
                       const struct raw_frame *frame)
{
    return code->owner && code->owner->shared_name &&
           owner_name(ruby, owners, code->owner->shared, frame) == code->owner->shared_name;
}

// With `is_vouched`, the frame's serial number stands for all of it.
static struct code *read_unchecked(const struct ruby *ruby, struct class_cache *owners,
                                   struct name_parts *parts, const struct raw_frame *frame,
                                   bool is_vouched)
{
    struct frame_name named = {0};
    enum naming_result result = frame_name_read(ruby, frame, parts, &named);
    g_autoptr(GArray) spans = NULL;
    struct code *code = NULL;

    if (result == NAMING_OK && named.has_lines) {
        spans = ruby_iseq_lines(ruby, &named.iseq, named.first_line);
        result = spans ? NAMING_OK : NAMING_UNREADABLE;
    }
    const uint64_t name =
        result == NAMING_OK ? owner_name(ruby, owners, named.entry_owner, frame) : 0;

    if (result != NAMING_UNREADABLE)
        code = code_new(result == NAMING_OK ? &named : NULL, spans);
    if (result == NAMING_OK && is_vouched && !named.anonymous_owner) {
        code->definition = named.definition;
        code->serial = named.serial;
        code->named_owner = named.named_owner;
        code->owner_key = named.owner_key;
    }
    if (code && code->function && (name || named.anonymous_owner)) {
        code->owner = g_new(struct code_owner, 1);
        *code->owner = (struct code_owner){
            .anonymous = named.anonymous_owner,
            .shared = named.entry_owner,
            // The cache may still have it nameless.
            .shared_name = name != NAMELESS || named.anonymous_owner ? name : 0,
            .read_ns = clock_now_ns(),
        };
    }
    frame_name_clear(&named);
    return code;
}

struct code *code_read(const struct ruby *ruby, struct class_cache *owners,
                       struct name_parts *parts, const struct raw_frame *frame)
{
    const unsigned mark = shortage_mark();
    struct memory_excerpts excerpts;
    struct ruby ahead = *ruby;
    struct identity identity;

    excerpts.taken = 0;
    ahead.memory.excerpts = &excerpts;
    if (!has_identity(&ahead, frame, &identity))
        return NULL;

    const bool uses_parts = identity.is_vouched && !identity.has_text;
    struct code *code =
        read_unchecked(&ahead, owners, uses_parts ? parts : NULL, frame, identity.is_vouched);
    const enum parts_check check = uses_parts ? name_parts_check(parts, ruby) : PARTS_HOLD;
    if (check == PARTS_STALE) {
        g_clear_pointer(&code, code_free);
        code = read_unchecked(&ahead, owners, NULL, frame, identity.is_vouched);
    }
    // Checked last, so that it vouches for all that was read before.
    if (!code || (check != PARTS_AT_REST && !has_identity(ruby, frame, &identity)) ||
        shortage_since(mark)) {
        g_clear_pointer(&code, code_free);
        name_parts_clear(parts);
    }
    return code;
}

struct code *code_read_c_method(const struct ruby *ruby, uint64_t owner, uint64_t id,
                                uint64_t called_id)
{
    struct frame_name named = {0};
    struct code *code = frame_name_read_c_method(ruby, owner, id, called_id, &named) == NAMING_OK
                            ? code_new(&named, NULL)
                            : NULL;

    frame_name_clear(&named);
    return code;
}

const struct frame *code_first_frame(struct code *code)
{
    if (!code->first_frame)
        code->first_frame = frame_get(code->function, code->function->first_line);
    return code->first_frame;
}

struct line_search {
    uint32_t position;
    const struct code_line *last;
};

// Matches the last line that starts at or below the position.
static int compare_to_line(const void *key, const void *item)
{
    const struct line_search *search = key;
    const struct code_line *line = item;

    if (search->position < line->span.position)
        return -1;
    return line != search->last && line[1].span.position <= search->position;
}

const struct frame *code_frame_at(struct code *code, uint32_t pc)
{
    const uint32_t next = (pc - code->start) / sizeof(uint64_t);

    if (!code->line_count || next > code->size)
        return code_first_frame(code);

    // The program counter is already past the instruction that runs.
    const struct line_search search = {next ? next - 1 : 0, &code->lines[code->line_count - 1]};
    struct code_line *line =
        bsearch(&search, code->lines, code->line_count, sizeof(*line), compare_to_line);
    if (!line)
        line = &code->lines[0];
    if (!line->frame)
        line->frame = frame_get(code->function, line->span.line);
    return line->frame;
}

bool code_has_owner_in(const struct code *code, const struct ruby *fork)
{
    struct memory_excerpts excerpts;
    struct ruby ahead = *fork;

    excerpts.taken = 0;
    ahead.memory.excerpts = &excerpts;
    return frame_name_owner_key(&ahead, code->named_owner) == code->owner_key;
}

bool code_has_gained_name(struct code *code, const struct ruby *ruby, int64_t time_ns)
{
    struct code_owner *owner = code->owner;

    if (!code->is_anonymous || time_ns < owner->ask_ns)
        return false;

    g_autofree char *prefix = NULL;
    owner->ask_ns = clock_now_ns();
    if (owner->ask_ns - owner->read_ns > YOUNG_CLASS_NS)
        owner->ask_ns += OLD_CLASS_REST_NS;
    return ruby_class_prefix(ruby, owner->anonymous, &prefix) == CLASS_NAMED;
}
