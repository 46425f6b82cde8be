// Finds where each native thread keeps its Ruby thread, by looking for the main thread's.
//
// The place depends on the C library, on the architecture, and on whether Ruby was linked or
// dlopen'ed. It is always a short chain of offsets from the thread pointer, the same for every
// thread, so no symbol or relocation is needed.
#include "bpf/arch.h"
#include "ruby/calibrate.h"
#include "ruby/object.h"

#define WORD ((int32_t)sizeof(uint64_t))
// The dynamic thread vector leads to each module's thread-local storage.
#define VECTOR_WORDS      256
#define GLIBC_MIN_MODULES 14
#define TLS_PADDING_WORDS 16
#define MAX_TLS_WORDS     8192
#define PTHREAD_WORDS     288 // glibc's struct pthread, the larger by far
#define KEY_BLOCK_WORDS   128

struct search {
    const struct memory *memory;
    struct walk_layout *layout;
    uint64_t pthread;
    uint64_t thread_pointer;
    uint64_t wanted;
};

// The offset of the first wanted word among `count` from `address`, or -1.
static int32_t find_word(const struct search *search, uint64_t address, size_t count)
{
    if (!walk_is_pointer(address))
        return -1;

    g_autofree uint64_t *words = g_new(uint64_t, count);
    count = memory_read_words(search->memory, address, words, count);
    for (size_t i = 0; i < count; i++) {
        if (words[i] == search->wanted)
            return (int32_t)i * WORD;
    }
    return -1;
}

static void set_path(const struct search *search, const int32_t *path, uint8_t hops)
{
    for (uint8_t i = 0; i < hops; i++)
        search->layout->slot_path[i] = path[i];
    search->layout->slot_hops = hops;
}

// glibc keeps the number of its two-word entries before the vector, musl that of its one-word
// entries at the start. What lies beyond might lead to the same value today, and not tomorrow.
static size_t vector_words(const struct memory *memory, uint64_t address)
{
    const uint64_t glibc_count = memory_word(memory, address - (uint64_t)2 * WORD);
    const bool is_glibc = glibc_count >= GLIBC_MIN_MODULES && glibc_count < VECTOR_WORDS;
    const uint64_t words = is_glibc ? 2 * (glibc_count + 1) : memory_word(memory, address) + 1;

    return MIN(words, VECTOR_WORDS);
}

// Blocks may lie side by side; the module's own is the one that starts nearest to the slot.
static bool search_vector(const struct search *search, int32_t vector_offset, size_t tls_words)
{
    const uint64_t address = memory_word(search->memory, search->thread_pointer + vector_offset);
    uint64_t vector[VECTOR_WORDS];
    const size_t count =
        memory_read_words(search->memory, address, vector, vector_words(search->memory, address));
    int32_t nearest = INT32_MAX;

    for (size_t i = 1; i < count; i++) {
        const int32_t offset = find_word(search, vector[i], tls_words);
        if (offset >= 0 && offset < nearest) {
            nearest = offset;
            set_path(search, (int32_t[]){vector_offset, (int32_t)i * WORD, offset}, 3);
        }
    }
    return nearest != INT32_MAX;
}

static bool search_directly(const struct search *search, uint64_t start, size_t count)
{
    const int32_t offset = find_word(search, start, count);

    if (offset >= 0)
        set_path(search, (int32_t[]){(int32_t)(start - search->thread_pointer) + offset}, 1);
    return offset >= 0;
}

static bool search_tls(const struct search *search, const struct elf_segments *segments)
{
    const size_t tls_words = MIN(segments->tls_size / WORD + 1, MAX_TLS_WORDS);

    if (segments->is_program) { // its own storage is always next to the thread pointer
        const size_t count = tls_words + TLS_PADDING_WORDS;
        return search_directly(
            search, search->thread_pointer - (ARCH_TLS_ABOVE_POINTER ? 0 : count * WORD), count);
    }
    if (!ARCH_TLS_ABOVE_POINTER)
        return search_vector(search, WORD, tls_words);
    // glibc's vector, then musl's. TLS descriptors may also place a dlopen'ed library beside the
    // linked ones and leave the vector as it was.
    return search_vector(search, 0, tls_words) || search_vector(search, -WORD, tls_words) ||
           search_directly(search, search->thread_pointer, MAX_TLS_WORDS);
}

// glibc keeps the first keys' values in the pthread and later ones in blocks; musl all in one.
static bool search_keys(const struct search *search)
{
    uint64_t words[PTHREAD_WORDS];

    if (search_directly(search, search->pthread, PTHREAD_WORDS))
        return true;

    const size_t count = memory_read_words(search->memory, search->pthread, words, PTHREAD_WORDS);
    for (size_t i = 0; i < count; i++) {
        const int32_t offset = find_word(search, words[i], KEY_BLOCK_WORDS);
        if (offset >= 0) {
            const int32_t field = (int32_t)(search->pthread + i * WORD - search->thread_pointer);
            set_path(search, (int32_t[]){field, offset}, 2);
            return true;
        }
    }
    return false;
}

// Whether `vector`'s entry for the first module leads to just above `address`.
static bool precedes_first_block(const struct memory *memory, uint64_t address, uint64_t entry)
{
    const uint64_t distance = memory_word(memory, entry) - address;

    return distance < 256;
}

static uint64_t thread_pointer_of(const struct memory *memory, uint64_t pthread)
{
    uint64_t words[PTHREAD_WORDS];

    if (!ARCH_TLS_ABOVE_POINTER)
        return pthread;
    // The pthread's size is private to the C library, but the vector's pointer marks its end.
    const size_t count = memory_read_words(memory, pthread, words, PTHREAD_WORDS);
    for (size_t i = 0; i < count; i++) {
        const uint64_t address = pthread + i * WORD;
        if (precedes_first_block(memory, address + WORD, words[i] + WORD)) // musl
            return address + WORD;
        if (precedes_first_block(memory, address, words[i] + (uint64_t)2 * WORD)) // glibc
            return address;
    }
    return 0;
}

bool calibrate_thread_slot(const struct ruby *ruby, uint64_t thread,
                           const struct elf_segments *segments)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct memory *memory = &ruby->memory;
    const uint64_t native =
        layout->thread_native ? memory_word(memory, thread + layout->thread_native) : thread;
    struct search search = {
        .memory = memory,
        .layout = &ruby->vm->walk,
        .pthread = memory_word(memory, native + layout->native_pthread),
    };

    search.thread_pointer = thread_pointer_of(memory, search.pthread);
    if (!walk_is_pointer(search.thread_pointer))
        return false;
    if (!layout->has_ractors) {
        search.wanted = thread;
        search.layout->slot_holds_thread = true;
        return search_keys(&search);
    }
    // The main thread may switch fibers while we look.
    for (int attempt = 0; attempt < 16; attempt++) {
        search.wanted = memory_word(memory, thread + layout->thread_context);
        if (search.wanted && search_tls(&search, segments))
            return true;
    }
    return false;
}
