#include "ruby/environment.h"

#include <string.h>

#include "process/procfs.h"

#define MAX_VARIABLES   16384
#define MAX_ENTRY_WORDS 32
#define MAX_BLOCK_SIZE  (1U << 20)

// In order of precedence.
static const char *const prefixes[] = {"RBLOUPE_SERVICE=", "OTEL_SERVICE_NAME=", "DD_SERVICE="};

struct choice {
    size_t rank;
    char *value;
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

// A title overwrites the block that /proc shows, and ENV[]= never reaches it. This has both.
static bool search_environ(const struct ruby *ruby, struct choice *choice)
{
    const struct ruby_vm *vm = ruby->vm;
    const uint64_t variable =
        vm->environ_import ? memory_word(&ruby->memory, vm->environ_import) : vm->environ_variable;
    g_autofree uint64_t *entries = g_new(uint64_t, MAX_VARIABLES);
    const size_t count = memory_read_words(&ruby->memory, memory_word(&ruby->memory, variable),
                                           entries, MAX_VARIABLES);

    for (size_t i = 0; i < count && entries[i]; i++) {
        uint64_t text[MAX_ENTRY_WORDS + 1] = {0};

        memory_read_words(&ruby->memory, entries[i], text, MAX_ENTRY_WORDS);
        consider(choice, (const char *)text);
    }
    return count > 0;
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
