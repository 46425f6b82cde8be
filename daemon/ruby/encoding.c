#include "ruby/encoding.h"

#include <string.h>

#include "ruby/object.h"

// The first three are fixed; the others' indexes differ between builds and are looked up.
enum {
    ENCODING_BINARY,
    ENCODING_UTF_8,
    ENCODING_US_ASCII
};

static uint64_t entry_size(const struct ruby_vm *vm)
{
    return vm->layout->encoding_entry_size;
}

static bool is_table(const struct ruby *ruby, uint64_t first_name, uint64_t second_name)
{
    return walk_is_pointer(first_name & ~7ULL) &&
           memory_holds_text(&ruby->memory, first_name, "ASCII-8BIT") &&
           memory_holds_text(&ruby->memory, second_name, "UTF-8");
}

// The table is an array among the variables or, before 3.2, on the heap.
static void search_table(const struct ruby *ruby)
{
    struct ruby_vm *vm = ruby->vm;
    const size_t stride = entry_size(vm) / sizeof(uint64_t);
    size_t count;
    g_autofree uint64_t *words = ruby_read_variables(ruby, &count);
    uint64_t head[8];

    vm->encodings_searched = count > 0;
    for (size_t i = 0; i + stride < count && !vm->encodings; i++) {
        vm->encodings_indirect = !is_table(ruby, words[i], words[i + stride]);
        if (!vm->encodings_indirect || (walk_is_pointer(words[i]) &&
                                        memory_read(&ruby->memory, words[i], head, sizeof(head)) &&
                                        is_table(ruby, head[0], head[stride])))
            vm->encodings = vm->data.start + i * sizeof(uint64_t);
    }
}

static char *convert(const struct ruby *ruby, const char *bytes, size_t size, uint32_t encoding)
{
    const struct ruby_vm *vm = ruby->vm;
    char name[32] = {0};

    if (!vm->encodings_searched)
        search_table(ruby);
    if (!vm->encodings)
        return NULL;
    const uint64_t table =
        vm->encodings_indirect ? memory_word(&ruby->memory, vm->encodings) : vm->encodings;
    const uint64_t address = memory_word(&ruby->memory, table + encoding * entry_size(vm));
    if (!memory_read(&ruby->memory, address, name, sizeof(name) - 1) ||
        name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_")] != '\0')
        return NULL;
    // iconv's Shift_JIS turns the backslash into a yen sign; Ruby's, like this superset, does not.
    const char *source = strcmp(name, "Shift_JIS") == 0 ? "CP932" : name;
    return g_convert(bytes, (gssize)size, "UTF-8", source, NULL, NULL, NULL);
}

static char *escape_invalid(const char *bytes, size_t size)
{
    GString *text = g_string_sized_new(size);
    const char *const end = bytes + size;
    const char *invalid;

    while (!g_utf8_validate_len(bytes, end - bytes, &invalid)) {
        g_string_append_len(text, bytes, invalid - bytes);
        g_string_append_printf(text, "\\x%02X", (unsigned char)*invalid);
        bytes = invalid + 1;
    }
    g_string_append_len(text, bytes, end - bytes);
    return g_string_free(text, FALSE);
}

static bool is_ascii(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] & 0x80)
            return false;
    }
    return true;
}

char *ruby_text_to_utf8(const struct ruby *ruby, const char *bytes, size_t size, uint32_t encoding)
{
    if (encoding <= ENCODING_US_ASCII || is_ascii(bytes, size))
        return escape_invalid(bytes, size);

    g_autofree char *converted = convert(ruby, bytes, size, encoding);
    return converted ? escape_invalid(converted, strlen(converted)) : escape_invalid(bytes, size);
}
