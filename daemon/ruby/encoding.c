#include "ruby/encoding.h"

#include <string.h>

#include "process/shortage.h"
#include "ruby/object.h"

#define ENCODING_NAME_SIZE 32
#define MAX_CHARACTER_SIZE 4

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
    const unsigned mark = shortage_mark();
    size_t count;
    g_autofree uint64_t *words = ruby_read_variables(ruby, &count);
    uint64_t head[8];

    for (size_t i = 0; i + stride < count && !vm->encodings; i++) {
        vm->encodings_indirect = !is_table(ruby, words[i], words[i + stride]);
        if (!vm->encodings_indirect || (walk_is_pointer(words[i]) &&
                                        memory_read(&ruby->memory, words[i], head, sizeof(head)) &&
                                        is_table(ruby, head[0], head[stride])))
            vm->encodings = vm->data.start + i * sizeof(uint64_t);
    }
    vm->encodings_searched = count > 0 && !shortage_since(mark);
}

static bool read_name(const struct ruby *ruby, uint32_t encoding, char name[ENCODING_NAME_SIZE])
{
    const struct ruby_vm *vm = ruby->vm;

    if (!vm->encodings_searched)
        search_table(ruby);
    if (!vm->encodings)
        return false;
    const uint64_t table =
        vm->encodings_indirect ? memory_word(&ruby->memory, vm->encodings) : vm->encodings;
    const uint64_t address = memory_word(&ruby->memory, table + encoding * entry_size(vm));
    name[ENCODING_NAME_SIZE - 1] = '\0';
    return memory_read(&ruby->memory, address, name, ENCODING_NAME_SIZE - 1) &&
           name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_")] == '\0';
}

// The name picks a module that parses the target's bytes with our privileges, so it is one of ours:
// those of Ruby's encodings that source code can be in. NULL for any other.
// deploy/container/copy-encodings has their modules.
static const char *iconv_name(const char *name)
{
    static const char *const renamed[][2] = {
        {"Shift_JIS", "CP932"}, // iconv's own turns the backslash into a yen sign
        {"CP51932", "EUC-JP-MS"},
        {"macRoman", "MACINTOSH"},
    };
    static const char *const same[] = {
        "Big5",         "Big5-HKSCS",   "CP850",        "CP852",        "CP855",
        "CP949",        "CP950",        "EUC-JP",       "EUC-KR",       "EUC-TW",
        "eucJP-ms",     "GB18030",      "GB2312",       "GBK",          "IBM437",
        "IBM775",       "IBM852",       "IBM855",       "IBM857",       "IBM860",
        "IBM861",       "IBM862",       "IBM863",       "IBM864",       "IBM865",
        "IBM866",       "IBM869",       "ISO-8859-1",   "ISO-8859-2",   "ISO-8859-3",
        "ISO-8859-4",   "ISO-8859-5",   "ISO-8859-6",   "ISO-8859-7",   "ISO-8859-8",
        "ISO-8859-9",   "ISO-8859-10",  "ISO-8859-11",  "ISO-8859-13",  "ISO-8859-14",
        "ISO-8859-15",  "ISO-8859-16",  "KOI8-R",       "KOI8-U",       "macCyrillic",
        "TIS-620",      "Windows-31J",  "Windows-874",  "Windows-1250", "Windows-1251",
        "Windows-1252", "Windows-1253", "Windows-1254", "Windows-1255", "Windows-1256",
        "Windows-1257", "Windows-1258",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++) {
        if (g_str_equal(name, renamed[i][0]))
            return renamed[i][1];
    }
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++) {
        if (g_str_equal(name, same[i]))
            return same[i];
    }
    return NULL;
}

// Appends the longest start of `bytes` that converts, and returns its size.
static size_t append_converted(GString *text, const char *bytes, size_t size, const char *source,
                               text_append_fn *append)
{
    const char *invalid;
    gsize used = 0;

    if (!source) {
        g_utf8_validate_len(bytes, size, &invalid);
        append(text, bytes, (size_t)(invalid - bytes));
        return (size_t)(invalid - bytes);
    }
    g_autofree char *converted =
        g_convert(bytes, (gssize)strnlen(bytes, size), "UTF-8", source, &used, NULL, NULL);
    if (!converted && used > 0)
        converted = g_convert(bytes, (gssize)used, "UTF-8", source, NULL, NULL, NULL);
    if (!converted)
        return 0;
    append(text, converted, strlen(converted));
    return used;
}

static bool is_ascii(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] & 0x80)
            return false;
    }
    return true;
}

char *ruby_text_to_utf8_by(const struct ruby *ruby, const char *bytes, size_t size,
                           uint32_t encoding, bool is_cut, text_append_fn *append)
{
    GString *text = g_string_sized_new(size);
    char name[ENCODING_NAME_SIZE];
    const bool is_foreign =
        encoding > ENCODING_US_ASCII && !is_ascii(bytes, size) && read_name(ruby, encoding, name);
    const char *source = is_foreign ? iconv_name(name) : NULL;

    for (size_t at = 0; at < size; at++) {
        if (source || !is_foreign)
            at += append_converted(text, bytes + at, size - at, source, append);
        if (at == size || (is_cut && size - at < MAX_CHARACTER_SIZE))
            break;
        if (g_ascii_isprint(bytes[at])) // the encoding is not one that we convert
            append(text, bytes + at, 1);
        else
            g_string_append_printf(text, "\\x%02X", (unsigned char)bytes[at]);
    }
    return g_string_free(text, FALSE);
}

static void append_unchanged(GString *to, const char *text, size_t size)
{
    g_string_append_len(to, text, (gssize)size);
}

char *ruby_text_to_utf8(const struct ruby *ruby, const char *bytes, size_t size, uint32_t encoding,
                        bool is_cut)
{
    return ruby_text_to_utf8_by(ruby, bytes, size, encoding, is_cut, append_unchanged);
}

char *ruby_raw_text_to_utf8(const struct ruby *ruby, const struct raw_text *text)
{
    const size_t size = MIN(text->length, sizeof(text->bytes));

    return ruby_text_to_utf8(ruby, text->bytes, size, text->encoding, size == sizeof(text->bytes));
}
