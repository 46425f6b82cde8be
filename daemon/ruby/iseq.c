#include "ruby/iseq.h"

#include <string.h>

#include "ruby/object.h"

#define BODY_READ_WORDS 24
#define MAX_ISEQ_SIZE   (1U << 22)

// Within insns_info.
enum {
    LINES_ENTRIES = 0,
    LINES_COUNT = 2,
    LINES_INDEX = 3
};

// Ruby keeps the positions at which line entries start as a succinct bit vector: running counts,
// seven bits each, for the first few positions, and then blocks of plain bits.
#define INDEX_HEAD_POSITIONS  54
#define INDEX_COUNTS_PER_WORD 9
#define INDEX_COUNT_BITS      7
#define INDEX_HEAD_WORDS      (INDEX_HEAD_POSITIONS / INDEX_COUNTS_PER_WORD)
#define INDEX_BLOCK_POSITIONS 512
#define INDEX_BLOCK_HEADER    2
#define INDEX_BLOCK_WORDS     (INDEX_BLOCK_HEADER + INDEX_BLOCK_POSITIONS / 64)

bool ruby_iseq_read(const struct ruby *ruby, uint64_t value, struct ruby_iseq *iseq)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    struct ruby_object object;
    uint64_t body[BODY_READ_WORDS];

    if (!ruby_read_imemo(ruby, value, RUBY_IMEMO_ISEQ, &object) ||
        !memory_read(&ruby->memory, object.words[ISEQ_BODY], body, sizeof(body)) ||
        (uint32_t)body[BODY_TYPE_AND_SIZE] > ISEQ_PLAIN)
        return false;

    const uint64_t *lines = &body[layout->body_lines / sizeof(uint64_t)];
    *iseq = (struct ruby_iseq){
        .address = object.address,
        .type = (uint32_t)body[BODY_TYPE_AND_SIZE],
        .size = body[BODY_TYPE_AND_SIZE] >> 32,
        .code = body[BODY_CODE],
        .path = body[BODY_PATH],
        .label = body[BODY_LABEL],
        .first_line = (int32_t)(body[BODY_FIRST_LINE] >> layout->first_line_is_fixnum),
        .parent = body[layout->body_parent / sizeof(uint64_t)],
        .line_entries = lines[LINES_ENTRIES],
        .line_count = (uint32_t)lines[LINES_COUNT],
        .line_index = lines[LINES_INDEX],
    };
    return true;
}

char *ruby_iseq_path(const struct ruby *ruby, uint64_t path)
{
    struct ruby_object string;

    return walk_path(&ruby->memory, &ruby->vm->walk, path, &string)
               ? ruby_string(ruby, string.address)
               : NULL;
}

static uint64_t *read_index(const struct ruby *ruby, const struct ruby_iseq *iseq)
{
    size_t words = (iseq->size + INDEX_COUNTS_PER_WORD - 1) / INDEX_COUNTS_PER_WORD;

    if (iseq->size > INDEX_HEAD_POSITIONS) {
        const size_t rest = iseq->size - INDEX_HEAD_POSITIONS;
        words = INDEX_HEAD_WORDS +
                (rest + INDEX_BLOCK_POSITIONS - 1) / INDEX_BLOCK_POSITIONS * INDEX_BLOCK_WORDS;
    }
    g_autofree uint64_t *index = g_new(uint64_t, words);
    if (!memory_read(&ruby->memory, iseq->line_index, index, words * sizeof(*index)))
        return NULL;
    return g_steal_pointer(&index);
}

// How many entries start at or before `position`, given how many start before it.
static uint32_t entries_through(const uint64_t *index, uint32_t position, uint32_t before)
{
    if (position < INDEX_HEAD_POSITIONS) {
        const uint32_t shift = position % INDEX_COUNTS_PER_WORD * INDEX_COUNT_BITS;
        return (index[position / INDEX_COUNTS_PER_WORD] >> shift) & ((1U << INDEX_COUNT_BITS) - 1);
    }
    const size_t block = (position - INDEX_HEAD_POSITIONS) / INDEX_BLOCK_POSITIONS;
    const size_t bit = (position - INDEX_HEAD_POSITIONS) % INDEX_BLOCK_POSITIONS;
    const uint64_t *bits =
        index + INDEX_HEAD_WORDS + block * INDEX_BLOCK_WORDS + INDEX_BLOCK_HEADER;
    return before + ((bits[bit / 64] >> (bit % 64)) & 1);
}

static void add_span(GArray *spans, uint32_t position, int32_t line)
{
    const struct line_span span = {spans->len ? position : 0, line};

    if (!spans->len || g_array_index(spans, struct line_span, spans->len - 1).line != line)
        g_array_append_val(spans, span);
}

GArray *ruby_iseq_lines(const struct ruby *ruby, const struct ruby_iseq *iseq, int32_t first_line)
{
    // Code from `eval` may begin at any line. Ruby says that every file begins at 0.
    const bool is_file = iseq->type == ISEQ_TOP || iseq->type == ISEQ_MAIN;
    const bool reaches_zero = MAX(first_line, iseq->first_line) < (is_file ? 0 : 1);
    const int32_t start = iseq->first_line ? iseq->first_line : first_line;
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct line_span));
    const size_t entry_size = ruby->vm->layout->line_entry_size;

    if (iseq->line_count == 0 || iseq->size == 0 || iseq->size > MAX_ISEQ_SIZE) {
        add_span(spans, 0, start);
        return g_steal_pointer(&spans);
    }
    if (iseq->line_count > iseq->size)
        return NULL;

    g_autofree char *entries = g_malloc(iseq->line_count * entry_size);
    g_autofree uint64_t *index = iseq->line_count > 1 ? read_index(ruby, iseq) : NULL;
    if ((iseq->line_count > 1 && !index) ||
        !memory_read(&ruby->memory, iseq->line_entries, entries, iseq->line_count * entry_size))
        return NULL;

    uint32_t started = 0;
    for (uint32_t position = 0; position < iseq->size && started < iseq->line_count; position++) {
        const uint32_t through = index ? entries_through(index, position, started) : 1;
        int32_t line;

        if (through == started)
            continue;
        if (through != started + 1)
            return NULL;
        memcpy(&line, entries + started++ * entry_size, sizeof(line));
        // Elsewhere, 0 is for the instructions that the compiler adds by itself.
        if (line || reaches_zero)
            add_span(spans, position, line);
        else if (!spans->len)
            add_span(spans, position, start);
    }
    return started == iseq->line_count ? g_steal_pointer(&spans) : NULL;
}
