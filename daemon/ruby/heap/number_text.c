#include "ruby/heap/number_text.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Outside these powers of ten, a Float is written with an exponent, unless it has a fraction.
#define LEAST_PLAIN_EXPONENT (-4)
#define MOST_PLAIN_EXPONENT  14

#define BIGNUM_POSITIVE     (1U << 13)
#define BIGNUM_LENGTH_SHIFT 15
#define BIGNUM_LENGTH_MASK  0x1ff
#define BIGNUM_MAX_LIMBS    16

// With the fewest digits that read back as the same number.
static void write_scientific(char digits[G_ASCII_DTOSTR_BUF_SIZE], double number)
{
    for (int decimals = 0; decimals < DBL_DECIMAL_DIG; decimals++) {
        char format[8];

        g_snprintf(format, sizeof(format), "%%.%de", decimals);
        g_ascii_formatd(digits, G_ASCII_DTOSTR_BUF_SIZE, format, number);
        if (g_ascii_strtod(digits, NULL) == number)
            return;
    }
}

void number_text_append_float(GString *text, double number)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    char format[16];

    if (!isfinite(number)) {
        g_string_append(text, !isnan(number) && number < 0 ? "-" : "");
        g_string_append(text, isnan(number) ? "NaN" : "Infinity");
        return;
    }
    write_scientific(digits, number);

    const size_t length = strcspn(digits, "e");
    const char *point = strchr(digits, '.');
    const int decimals = point ? (int)(digits + length - point) - 1 : 0;
    const int exponent = (int)strtol(digits + length + 1, NULL, 10);
    if (exponent < LEAST_PLAIN_EXPONENT ||
        (exponent > MOST_PLAIN_EXPONENT && decimals <= exponent)) {
        g_string_append_printf(text, "%.*s%s%s", (int)length, digits, point ? "" : ".0",
                               digits + length);
        return;
    }
    g_snprintf(format, sizeof(format), "%%.%df", MAX(decimals - exponent, 1));
    g_string_append(text, g_ascii_formatd(digits, sizeof(digits), format, number));
}

// Returns the remainder.
static uint32_t divide_by_ten(uint32_t *limbs, size_t count)
{
    uint64_t rest = 0;

    for (size_t i = count; i-- > 0;) {
        rest = rest << 32 | limbs[i];
        limbs[i] = (uint32_t)(rest / 10);
        rest %= 10;
    }
    return (uint32_t)rest;
}

bool number_text_append_bignum(GString *text, struct heap_reader *reader,
                               const struct heap_slot *slot)
{
    const uint64_t flags = slot->words[0];
    const bool is_embedded = flags & RUBY_BIGNUM_EMBEDDED;
    const uint64_t address =
        is_embedded ? slot->address + OBJECT_FIRST * WORD_BYTES : slot->words[OBJECT_FIRST + 1];
    size_t count =
        is_embedded ? flags >> BIGNUM_LENGTH_SHIFT & BIGNUM_LENGTH_MASK : slot->words[OBJECT_FIRST];
    uint32_t limbs[BIGNUM_MAX_LIMBS];

    if (!count || count > BIGNUM_MAX_LIMBS ||
        !heap_read(reader, address, limbs, count * sizeof(*limbs)))
        return false;
    g_string_append(text, flags & BIGNUM_POSITIVE ? "" : "-");
    for (const gssize start = (gssize)text->len; count;) {
        g_string_insert_c(text, start, (char)('0' + divide_by_ten(limbs, count)));
        while (count && !limbs[count - 1])
            count--;
    }
    return true;
}
