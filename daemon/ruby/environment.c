#include "ruby/environment.h"

#include <string.h>

#include "process/procfs.h"

#define MAX_VARIABLES   16384
#define MAX_ENTRY_WORDS 32
#define LIST_WORDS      128
#define EXCERPT_WORDS   256
#define MAX_BLOCK_SIZE  (1U << 20)

// In order of precedence.
static const char *const prefixes[] = {"RBLOUPE_SERVICE=", "OTEL_SERVICE_NAME=", "DD_SERVICE="};

struct choice {
    size_t rank;
    char *value;
};

struct excerpt {
    uint64_t start;
    uint64_t size;
    uint64_t words[EXCERPT_WORDS + 1];
};

static void consider(struct choice *choice, const char *entry)
{
    for (size_t rank = 0; rank < choice->rank; rank++) {
        if (!g_str_has_prefix(entry, prefixes[rank]) || !entry[strlen(prefixes[rank])])
            continue;
        g_free(choice->value);
        choice->value = g_strndup(entry + strlen(prefixes[rank]),
                                  MAX_ENTRY_WORDS * sizeof(uint64_t) - strlen(prefixes[rank]));
        choice->rank = rank;
    }
}

// The variables mostly lie one after another, so one read serves for many.
static const char *text_at(const struct memory *memory, uint64_t address, struct excerpt *excerpt)
{
    const uint64_t offset = address - excerpt->start;

    if (offset < excerpt->size && excerpt->size - offset >= MAX_ENTRY_WORDS * sizeof(uint64_t))
        return (const char *)excerpt->words + offset;

    const size_t count = memory_read_words(memory, address, excerpt->words, EXCERPT_WORDS);
    excerpt->words[count] = 0;
    excerpt->start = address;
    excerpt->size = count * sizeof(uint64_t);
    return (const char *)excerpt->words;
}

// A title overwrites the block that /proc shows, and ENV[]= never reaches it. This has both.
static bool search_environ(const struct ruby *ruby, struct choice *choice)
{
    const struct ruby_vm *vm = ruby->vm;
    const uint64_t variable =
        vm->environ_import ? memory_word(&ruby->memory, vm->environ_import) : vm->environ_variable;
    const uint64_t list = memory_word(&ruby->memory, variable);
    struct excerpt excerpt = {0};
    uint64_t entries[LIST_WORDS];

    for (size_t first = 0; first < MAX_VARIABLES; first += LIST_WORDS) {
        const size_t count =
            memory_read_words(&ruby->memory, list + first * sizeof(*entries), entries, LIST_WORDS);

        for (size_t i = 0; i < count; i++) {
            if (!entries[i])
                return true;
            consider(choice, text_at(&ruby->memory, entries[i], &excerpt));
        }
        if (count < LIST_WORDS)
            return first + count > 0;
    }
    return true;
}

static void search_procfs(pid_t pid, struct choice *choice)
{
    g_autoptr(GString) block = procfs_read(pid, "environ", MAX_BLOCK_SIZE);

    for (size_t at = 0; block && at < block->len; at += strlen(block->str + at) + 1)
        consider(choice, block->str + at);
}

char *ruby_environment_service(const struct ruby *ruby)
{
    struct choice choice = {.rank = G_N_ELEMENTS(prefixes)};

    if (!ruby->vm || !search_environ(ruby, &choice))
        search_procfs(ruby->memory.pid, &choice);
    return choice.value;
}
