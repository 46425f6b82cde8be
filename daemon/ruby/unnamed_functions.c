#include "ruby/unnamed_functions.h"

#include <string.h>

#define MAX_CLIMBS 4

// Each of these functions calls setjmp, so compilers neither inline it nor split it up. But its
// text may be in a helper that only it calls, or in a part that was moved away as unlikely.
struct description {
    const char *name;
    const char *texts[2]; // how the text starts, in older and in newer versions
    unsigned callers;     // at least, which tells it from such a helper or part
};

static const struct description descriptions[] = {
    {"setup_exception", {"Exception `%", "Exception '%"}, 1},
    {"require_internal", {"loading in progress,"}, 2},
};

// 0 if the file has none.
static uint64_t find_text(const struct elf_file *file, const struct description *description)
{
    const struct elf_range section = elf_file_section(file, ".rodata");
    g_autofree char *constants = g_malloc(section.size);

    if (!section.size || !elf_file_read(file, section.start, constants, section.size))
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(description->texts) && description->texts[i]; i++) {
        const char *text = description->texts[i];
        const char *found = memmem(constants, section.size, text, strlen(text));

        if (found)
            return section.start + (uint64_t)(found - constants);
    }
    return 0;
}

struct users {
    unsigned count;
    unsigned callers;
    struct elf_range last;
};

// The other functions that refer to what starts at the address.
static struct users users_of(const struct code_search *code, uint64_t address)
{
    g_autoptr(GArray) references = code_search_references(code, address);
    struct users users = {0};

    for (guint i = 0; i < references->len; i++) {
        const struct code_reference *reference =
            &g_array_index(references, struct code_reference, i);
        const struct elf_range function = reference->function;

        if (!function.size || function.start == address || function.start == users.last.start)
            continue;
        users.count++;
        users.callers += reference->is_call;
        users.last = function;
    }
    return users;
}

static struct elf_range find_described(const struct elf_file *file, const struct code_search *code,
                                       const struct description *description)
{
    const uint64_t text = find_text(file, description);
    struct users users = text ? users_of(code, text) : (struct users){0};

    for (unsigned climbs = 0; climbs < MAX_CLIMBS && users.count == 1; climbs++) {
        const struct elf_range function = users.last;

        users = users_of(code, function.start);
        if (users.callers >= description->callers)
            return function;
    }
    return (struct elf_range){0};
}

struct elf_range unnamed_function_find(const struct elf_file *file, const struct code_search *code,
                                       const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(descriptions); i++) {
        if (g_str_equal(descriptions[i].name, name))
            return find_described(file, code, &descriptions[i]);
    }
    return (struct elf_range){0};
}
