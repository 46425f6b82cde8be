#include "ruby/heap/reader.h"

#include <string.h>

#include "base/error.h"
#include "process/maps.h"
#include "process/procfs.h"

// malloc hands out buffers in about the order of their objects, and a block costs little more to
// read than a word does.
#define BLOCK_SIZE  4096
#define BLOCK_COUNT 128
#define READ_COST   64 // of the allowance, beside its size
#define BLOCK_COST  256
// Times the process's memory. A heap is read up to three times, and shared buffers more than once.
#define ALLOWANCE_FACTOR 64
#define LEAST_ALLOWANCE  (INT64_C(256) << 20)
#define CHUNK_FLAGS      7 // in the size that glibc keeps before each block
#define CHUNK_IN_USE     1 // the block before this one
#define CHUNK_LEAST      32

struct heap_blocks {
    uint64_t starts[BLOCK_COUNT];
    uint8_t bytes[BLOCK_COUNT][BLOCK_SIZE];
};

const char *heap_reader_obstacle(const struct ruby_vm *vm)
{
    if (!heap_layout_find(&vm->version))
        return "the layout of this version's objects is not known; upgrade rbloupe";
    return vm->walk.gc_counts ? NULL : "its collector was not found, or is not Ruby's own";
}

struct heap_reader *heap_reader_new(const struct ruby *ruby, GError **error)
{
    const pid_t pid = ruby->memory.pid;
    const char *obstacle = heap_reader_obstacle(ruby->vm);

    if (obstacle) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "cannot read the heap of pid %d: %s",
                    pid, obstacle);
        return NULL;
    }

    GArray *anonymous = maps_read_anonymous(pid, error);
    if (!anonymous)
        return NULL;

    const int64_t used_kb =
        MAX(procfs_status_number(pid, "RssAnon"), 0) + MAX(procfs_status_number(pid, "VmSwap"), 0);
    struct heap_reader *reader = g_new(struct heap_reader, 1);
    *reader = (struct heap_reader){
        .ruby = ruby,
        .layout = heap_layout_find(&ruby->vm->version),
        .allowance = LEAST_ALLOWANCE + ALLOWANCE_FACTOR * used_kb * 1024,
        .anonymous = anonymous,
        .blocks = g_new0(struct heap_blocks, 1),
    };
    for (guint i = 0; i < anonymous->len; i++) {
        const struct mapping *mapping = &g_array_index(anonymous, struct mapping, i);

        reader->mapped_bytes += mapping->end - mapping->start;
    }
    // The process may grow while it is read.
    reader->mapped_bytes *= 2;
    return reader;
}

void heap_reader_free(struct heap_reader *reader)
{
    if (!reader)
        return;
    g_array_unref(reader->anonymous);
    g_free(reader->blocks);
    g_free(reader->shapes);
    g_free(reader);
}

void heap_reader_forget(struct heap_reader *reader)
{
    memset(reader->blocks->starts, 0, sizeof(reader->blocks->starts));
}

static const uint8_t *block_at(struct heap_reader *reader, uint64_t start)
{
    struct heap_blocks *blocks = reader->blocks;
    const size_t place = start / BLOCK_SIZE % BLOCK_COUNT;

    if (blocks->starts[place] == start)
        return blocks->bytes[place];
    reader->allowance -= BLOCK_COST;

    const bool is_read =
        memory_read(&reader->ruby->memory, start, blocks->bytes[place], BLOCK_SIZE);
    blocks->starts[place] = is_read ? start : 0;
    return is_read ? blocks->bytes[place] : NULL;
}

bool heap_read(struct heap_reader *reader, uint64_t address, void *to, size_t size)
{
    reader->allowance -= (int64_t)size + READ_COST;
    if (reader->allowance < 0 || address < BLOCK_SIZE || address > INT64_MAX)
        return false;
    if (size > BLOCK_SIZE || !reader->blocks)
        return memory_read(&reader->ruby->memory, address, to, size);
    for (size_t done = 0; done < size;) {
        const size_t offset = (address + done) % BLOCK_SIZE;
        const size_t part = MIN(size - done, BLOCK_SIZE - offset);
        const uint8_t *block = block_at(reader, address + done - offset);

        if (!block)
            return false;
        memcpy((uint8_t *)to + done, block + offset, part);
        done += part;
    }
    return true;
}

uint64_t heap_word(struct heap_reader *reader, uint64_t address)
{
    uint64_t word;

    return heap_read(reader, address, &word, sizeof(word)) ? word : 0;
}

static int compare_with_mapping(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = item;

    return (address >= mapping->end) - (address < mapping->start);
}

uint64_t heap_anonymous_words(const struct heap_reader *reader, uint64_t address)
{
    const GArray *all = reader->anonymous;
    const struct mapping *mapping =
        address % WORD_BYTES == 0 && all->len
            ? bsearch(&address, all->data, all->len, sizeof(*mapping), compare_with_mapping)
            : NULL;

    return mapping ? (mapping->end - address) / WORD_BYTES : 0;
}

uint64_t heap_block_words(struct heap_reader *reader, uint64_t address, uint64_t otherwise)
{
    const uint64_t size = heap_word(reader, address - WORD_BYTES) & ~(uint64_t)CHUNK_FLAGS;
    const bool is_size = size >= CHUNK_LEAST && size % (2 * WORD_BYTES) == 0 &&
                         size / WORD_BYTES < heap_anonymous_words(reader, address) &&
                         heap_word(reader, address - WORD_BYTES + size) & CHUNK_IN_USE;

    return is_size ? size / WORD_BYTES - 1 : otherwise;
}

void heap_items_start(struct heap_items *items, struct heap_reader *reader, uint64_t address,
                      uint64_t count, uint32_t item_words)
{
    items->reader = reader;
    items->address = address;
    items->left = count <= reader->mapped_bytes / WORD_BYTES / item_words ? count : 0;
    items->item_words = item_words;
    items->next = items->filled = 0;
}

bool heap_items_fill(struct heap_items *items)
{
    const uint32_t count = (uint32_t)MIN(items->left, HEAP_ITEMS_WORDS / items->item_words);
    const uint32_t words = count * items->item_words;

    if (!count || !heap_read(items->reader, items->address, items->words, words * WORD_BYTES))
        return false;
    items->address += words * WORD_BYTES;
    items->left -= count;
    items->next = 0;
    items->filled = words;
    return true;
}
