#include "native/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NAME_SIZE 2048
#define MAX_BYTES     (24U << 20)

struct symbol {
    uint64_t start;
    uint32_t size;
    uint32_t name; // in the text
};

struct symbols {
    GArray *all;
    GString *text;
};

struct symbols *symbols_new(void)
{
    struct symbols *symbols = g_new(struct symbols, 1);

    *symbols =
        (struct symbols){g_array_new(FALSE, FALSE, sizeof(struct symbol)), g_string_new(NULL)};
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->all);
    g_string_free(symbols->text, TRUE);
    g_free(symbols);
}

size_t symbols_bytes(const struct symbols *symbols)
{
    return symbols->text->len + symbols->all->len * sizeof(struct symbol);
}

void symbols_add(struct symbols *symbols, const char *name, struct elf_range range)
{
    const size_t length = strnlen(name, MAX_NAME_SIZE);
    const struct symbol symbol = {range.start, (uint32_t)MIN(range.size, UINT32_MAX),
                                  (uint32_t)symbols->text->len};

    if (!length || symbols_bytes(symbols) > MAX_BYTES)
        return;
    g_array_append_val(symbols->all, symbol);
    g_string_append_c(g_string_append_len(symbols->text, name, (gssize)length), '\0');
}

// The best of those that start together comes last: `malloc` rather than `__libc_malloc`.
static int compare(const void *left, const void *right, void *text)
{
    const struct symbol *a = left;
    const struct symbol *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;

    const int ugliness =
        (int)strspn((char *)text + b->name, "_") - (int)strspn((char *)text + a->name, "_");
    return ugliness ? ugliness : (a->name < b->name) - (a->name > b->name);
}

void symbols_sort(struct symbols *symbols)
{
    g_array_sort_with_data(symbols->all, compare, symbols->text->str);
}

struct symbol_search {
    uint64_t address;
    const struct symbol *last;
};

// Matches the last symbol that starts at or below the address.
static int compare_to_symbol(const void *key, const void *item)
{
    const struct symbol_search *search = key;
    const struct symbol *symbol = item;

    if (search->address < symbol->start)
        return -1;
    return symbol != search->last && symbol[1].start <= search->address;
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
    const GArray *all = symbols->all;

    if (!all->len)
        return NULL;

    const struct symbol_search search = {address, &g_array_index(all, struct symbol, all->len - 1)};
    const struct symbol *found =
        bsearch(&search, all->data, all->len, sizeof(*found), compare_to_symbol);
    return found && (!found->size || address - found->start < found->size)
               ? symbols->text->str + found->name
               : NULL;
}

// Each line is ADDRESS TYPE NAME, and perhaps a tab and its module.
struct symbols *symbols_of_kernel(void)
{
    struct symbols *symbols = symbols_new();
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];

    while (file && fgets(line, sizeof(line), file)) {
        char *rest;
        const uint64_t address = strtoull(line, &rest, 16);

        if (!address || strlen(rest) < sizeof(" T x") || !strchr("tTwW", rest[1]) ||
            g_str_has_prefix(rest + 3, "__pfx_"))
            continue;
        rest[3 + strcspn(rest + 3, "\t\n")] = '\0';
        symbols_add(symbols, rest + 3, (struct elf_range){address, 0});
    }
    if (file)
        fclose(file);
    symbols_sort(symbols);
    return symbols;
}
