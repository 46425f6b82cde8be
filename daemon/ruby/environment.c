#include "ruby/environment.h"

#include <string.h>

#include "process/procfs.h"
#include "process/revision.h"

#define MAX_VARIABLES   16384
#define MAX_ENTRY_WORDS 32
#define LIST_WORDS      128
#define EXCERPT_WORDS   256
#define MAX_BLOCK_SIZE  (1U << 20)
#define MAX_LONG_WORDS  1024

// In order of precedence.
enum variable {
    RBLOUPE_SERVICE,
    OTEL_SERVICE_NAME,
    DD_SERVICE,
    RBLOUPE_SERVICE_VERSION,
    DD_VERSION,
    OTEL_RESOURCE_ATTRIBUTES,
    KAMAL_VERSION,
    KAMAL_CONTAINER_NAME,
    BUNDLE_GEMFILE,
    KNOWN_VARIABLES,
};

static const char *const prefixes[KNOWN_VARIABLES] = {
    [RBLOUPE_SERVICE] = "RBLOUPE_SERVICE=",
    [OTEL_SERVICE_NAME] = "OTEL_SERVICE_NAME=",
    [DD_SERVICE] = "DD_SERVICE=",
    [RBLOUPE_SERVICE_VERSION] = "RBLOUPE_SERVICE_VERSION=",
    [DD_VERSION] = "DD_VERSION=",
    [OTEL_RESOURCE_ATTRIBUTES] = "OTEL_RESOURCE_ATTRIBUTES=",
    [KAMAL_VERSION] = "KAMAL_VERSION=",
    [KAMAL_CONTAINER_NAME] = "KAMAL_CONTAINER_NAME=",
    [BUNDLE_GEMFILE] = "BUNDLE_GEMFILE=",
};

struct excerpt {
    uint64_t start;
    uint64_t size;
    uint64_t words[EXCERPT_WORDS + 1];
};

// KNOWN_VARIABLES unless the entry is the first to give one of them a value.
static enum variable variable_of(char *const *values, const char *entry)
{
    enum variable variable = 0;

    while (variable < KNOWN_VARIABLES &&
           (values[variable] || !g_str_has_prefix(entry, prefixes[variable]) ||
            !entry[strlen(prefixes[variable])]))
        variable++;
    return variable;
}

static bool may_be_long(enum variable variable)
{
    return variable == OTEL_RESOURCE_ATTRIBUTES || variable == BUNDLE_GEMFILE;
}

static void consider(char **values, const char *entry)
{
    const enum variable variable = variable_of(values, entry);

    if (variable == KNOWN_VARIABLES)
        return;

    const size_t skipped = strlen(prefixes[variable]);
    const size_t words = may_be_long(variable) ? MAX_LONG_WORDS : MAX_ENTRY_WORDS;
    values[variable] = g_strndup(entry + skipped, words * sizeof(uint64_t) - skipped);
}

static void consider_whole(char **values, const struct memory *memory, uint64_t address)
{
    uint64_t words[MAX_LONG_WORDS + 1];

    words[memory_read_words(memory, address, words, MAX_LONG_WORDS)] = 0;
    consider(values, (const char *)words);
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
static bool search_environ(const struct ruby *ruby, char **values)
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

            const char *entry = text_at(&ruby->memory, entries[i], &excerpt);
            if (may_be_long(variable_of(values, entry)))
                consider_whole(values, &ruby->memory, entries[i]);
            else
                consider(values, entry);
        }
        if (count < LIST_WORDS)
            return first + count > 0;
    }
    return true;
}

static void search_procfs(pid_t pid, char **values)
{
    g_autoptr(GString) block = procfs_read(pid, "environ", MAX_BLOCK_SIZE);

    for (size_t at = 0; block && at < block->len; at += strlen(block->str + at) + 1)
        consider(values, block->str + at);
}

// They are KEY=VALUE, with commas between and percent signs for escapes.
static char *version_in_attributes(const char *text)
{
    g_autofree char *unquoted = g_strdelimit(g_strdup(text), "\"'", ' ');
    g_auto(GStrv) attributes = g_strsplit(unquoted, ",", -1);
    char *version = NULL;

    for (char **attribute = attributes; *attribute; attribute++) {
        g_auto(GStrv) parts = g_strsplit(*attribute, "=", 2);

        if (g_strv_length(parts) != 2 || !g_str_equal(g_strstrip(parts[0]), "service.version"))
            continue;

        g_autofree char *decoded = g_uri_unescape_string(parts[1], NULL);
        g_free(version);
        version = revision_clean(decoded ? decoded : parts[1]);
    }
    return version;
}

static char *choose_version(char *const *values)
{
    char *version = NULL;

    for (enum variable variable = RBLOUPE_SERVICE_VERSION; !version && variable <= KAMAL_VERSION;
         variable++) {
        if (values[variable])
            version = variable == OTEL_RESOURCE_ATTRIBUTES ? version_in_attributes(values[variable])
                                                           : revision_clean(values[variable]);
    }
    return version;
}

// Kamal names a container SERVICE-ROLE[-DESTINATION]-VERSION.
static char *kamal_service(const char *container, const char *version)
{
    g_autofree char *suffix = g_strconcat("-", version, NULL);

    return container && version && g_str_has_suffix(container, suffix)
               ? g_strndup(container, strlen(container) - strlen(suffix))
               : NULL;
}

struct app_environment app_environment_read(const struct ruby *ruby)
{
    char *values[KNOWN_VARIABLES] = {NULL};

    if (!ruby->vm || !search_environ(ruby, values))
        search_procfs(ruby->memory.pid, values);

    struct app_environment environment = {
        .kamal_service = kamal_service(values[KAMAL_CONTAINER_NAME], values[KAMAL_VERSION]),
        .version = choose_version(values),
        .gemfile = g_strdup(values[BUNDLE_GEMFILE]),
    };
    for (enum variable variable = 0; variable < KNOWN_VARIABLES; variable++) {
        if (variable <= DD_SERVICE && !environment.service)
            environment.service = g_strdup(values[variable]);
        g_free(values[variable]);
    }
    return environment;
}

void app_environment_clear(struct app_environment *environment)
{
    g_clear_pointer(&environment->service, g_free);
    g_clear_pointer(&environment->kamal_service, g_free);
    g_clear_pointer(&environment->version, g_free);
    g_clear_pointer(&environment->gemfile, g_free);
}
