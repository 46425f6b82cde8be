#include "live_ruby.h"

#include <signal.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ruby/process.h"

#define MAX_CHANGES 256
#define SPREAD      8 // places for each change, since a reading is slow and most words do not matter

struct change {
    uint32_t word; // among those that were read
    uint32_t operand;
    uint8_t how;
} __attribute__((packed));

struct word {
    uint64_t address;
    uint64_t value;
};

static struct ruby_process process;
static GArray *words; // that are not 0, of the unchanged heap
static bool is_recording;
static struct word changed[MAX_CHANGES * SPREAD];
static size_t change_count;

ssize_t __real_pread(int file, void *to, size_t size, off_t address);
ssize_t __wrap_pread(int file, void *to, size_t size, off_t address);

ssize_t __wrap_pread(int file, void *to, size_t size, off_t address)
{
    const ssize_t got = __real_pread(file, to, size, address);

    for (ssize_t at = -address & 7; is_recording && at + 8 <= got; at += 8) {
        struct word word = {.address = (uint64_t)(address + at)};

        memcpy(&word.value, (const char *)to + at, sizeof(word.value));
        if (word.value)
            g_array_append_val(words, word);
    }
    for (size_t i = 0; got >= 8 && i < change_count; i++) {
        const uint64_t offset = changed[i].address - (uint64_t)address;

        if (offset <= (uint64_t)got - 8)
            memcpy((char *)to + offset, &changed[i].value, sizeof(changed[i].value));
    }
    return got;
}

static void prepare_child(G_GNUC_UNUSED void *unused)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    personality(ADDR_NO_RANDOMIZE);
}

void live_ruby_start(const char *fixture, const char *first, const char *second,
                     live_reader_fn *take)
{
    const char *ruby = g_getenv("TEST_RUBY") ? g_getenv("TEST_RUBY") : "ruby";
    const char *command[] = {ruby, "--disable-gems", fixture, first, second, NULL};
    g_autoptr(GError) error = NULL;
    GPid pid;
    int input;
    int output;
    char ready;

    if (!g_spawn_async_with_pipes(NULL, (char **)command, NULL,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, prepare_child,
                                  NULL, &pid, &input, &output, NULL, &error) ||
        read(output, &ready, 1) != 1 || kill(pid, SIGSTOP) != 0 ||
        !ruby_process_open(&process, pid, true, &error))
        g_error("no Ruby to read: %s", error ? error->message : "it did not start");
    words = g_array_new(FALSE, FALSE, sizeof(struct word));
    is_recording = true;
    take(&process.ruby, 2);
    is_recording = false;
    g_assert(words->len > 0);
}

static const struct word *word_at(uint32_t index)
{
    return &g_array_index(words, struct word, index % words->len);
}

static uint64_t changed_value(const struct word *word, uint32_t index, const struct change *change)
{
    switch (change->how % 7) {
    case 0:
        return word->value ^ UINT64_C(1) << change->operand % 64;
    case 1:
        return (uint64_t)(int32_t)change->operand;
    case 2:
        return word->value + (int8_t)change->operand * sizeof(uint64_t);
    case 3:
        return word->value ^ change->operand;
    case 4:
        return word->address - change->operand % 5 * sizeof(uint64_t);
    case 5: // a neighbour's, which is often of the same kind
        return word_at(index + (int8_t)change->operand)->value;
    default:
        return word_at(change->operand)->value;
    }
}

void live_ruby_read(const uint8_t *data, size_t size, live_reader_fn *take)
{
    if (size == 0)
        return;
    change_count = MIN((size - 1) / sizeof(struct change), MAX_CHANGES) * SPREAD;
    for (size_t i = 0; i < change_count; i++) {
        struct change change;

        memcpy(&change, data + 1 + i / SPREAD * sizeof(change), sizeof(change));

        const uint32_t index = change.word + (uint32_t)(i % SPREAD) * (words->len / SPREAD);
        changed[i] =
            (struct word){word_at(index)->address, changed_value(word_at(index), index, &change)};
    }
    take(&process.ruby, data[0]);
}
