#include "ruby/heap/value_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "ruby/class.h"
#include "ruby/encoding.h"
#include "ruby/heap/contents.h"
#include "ruby/heap/number_text.h"
#include "ruby/ids.h"
#include "ruby/object.h"

#define MAX_DEPTH        3 // of arrays and hashes that are opened,
#define MAX_OBJECT_DEPTH 2 // and of objects
#define MAX_ITEMS        20
#define MAX_INNER_STRING 120
#define REGEXP_SOURCE    3    // the word in struct RRegexp
#define RANGE_MEMBERS    3    // begin, end, and whether the end is left out
#define MAX_TIME_SECONDS 1e12 // beyond the year 9999, which is GLib's last
#define CUT              "..."
#define UNREADABLE       "(unreadable)"

struct writing {
    struct ruby_values *values;
    const struct ruby *ruby;
    GString *text;
};

// NOLINTBEGIN(misc-no-recursion): each call goes one level down, to at most MAX_DEPTH.
static void append_value(const struct writing *writing, uint64_t value, uint32_t depth);

static bool is_full(const struct writing *writing)
{
    return writing->text->len > VALUE_TEXT_MAX_OTHER;
}

static void append_escaped(GString *text, const char *bytes, size_t size)
{
    static const char special[] = "\"\\\n\t\r\033";
    static const char letters[] = "\"\\ntre";

    for (size_t i = 0; i < size; i++) {
        const char *found = bytes[i] ? strchr(special, bytes[i]) : NULL;

        if (found)
            g_string_append_c(text, '\\');
        g_string_append_c(text, found ? letters[found - special] : bytes[i]);
    }
}

static void append_string(const struct writing *writing, uint64_t value, size_t limit)
{
    char bytes[VALUE_TEXT_MAX_STRING];
    struct ruby_object string;
    struct ruby_bytes place;

    if (!ruby_read(writing->ruby, value, &string) ||
        !walk_string(&writing->ruby->vm->walk, &string, &place) ||
        (place.length &&
         !heap_read(writing->values->reader, place.address, bytes, MIN(place.length, limit)))) {
        g_string_append(writing->text, UNREADABLE);
        return;
    }

    const bool is_cut = place.length > limit;
    g_autofree char *text = ruby_text_to_utf8_by(
        writing->ruby, bytes, MIN(place.length, limit),
        string.words[0] >> RUBY_ENCODING_SHIFT & RUBY_ENCODING_MASK, is_cut, append_escaped);
    g_string_append_printf(writing->text, "\"%s%s\"", text, is_cut ? CUT : "");
}

// A new string; NULL if it is no symbol.
static char *symbol_name(const struct writing *writing, uint64_t value)
{
    struct ruby_object symbol;

    if ((uint8_t)value == RUBY_SYMBOL_TAG)
        return g_strdup(ruby_values_name(writing->values, value >> RUBY_SYMBOL_TAG_BITS));
    return ruby_read_typed(writing->ruby, value, RUBY_T_SYMBOL, &symbol)
               ? ruby_string(writing->ruby, symbol.words[SYMBOL_NAME])
               : NULL;
}

static bool is_plain_name(const char *name)
{
    const size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");

    return length && !g_ascii_isdigit(*name) &&
           (!name[length] || (strchr("?!", name[length]) && !name[length + 1]));
}

static void append_name(GString *text, const char *name)
{
    const char *quote = is_plain_name(name) ? "" : "\"";

    g_string_append(text, quote);
    append_escaped(text, name, strlen(name));
    g_string_append(text, quote);
}

static void append_symbol(const struct writing *writing, uint64_t value)
{
    g_autofree char *name = symbol_name(writing, value);

    if (name)
        append_name(g_string_append_c(writing->text, ':'), name);
    else
        g_string_append(writing->text, UNREADABLE);
}

static void append_key(const struct writing *writing, uint64_t key, uint32_t depth)
{
    g_autofree char *name = symbol_name(writing, key);

    if (name)
        append_name(writing->text, name);
    else
        append_value(writing, key, depth);
    g_string_append(writing->text, name ? ": " : " => ");
}

static void append_collection(const struct writing *writing, const struct heap_slot *slot,
                              uint32_t depth)
{
    const bool is_hash = heap_slot_type(slot) == RUBY_T_HASH;
    const guint limit = depth < MAX_DEPTH ? MAX_ITEMS : 0;
    bool has_more;
    g_autoptr(GArray) items =
        is_hash ? ruby_values_pairs(writing->values, slot->address, limit, &has_more)
                : ruby_values_elements(writing->values, slot->address, limit, &has_more);

    g_string_append_c(writing->text, is_hash ? '{' : '[');
    for (guint i = 0; i < items->len && !is_full(writing); i += 1 + is_hash) {
        g_string_append(writing->text, i ? ", " : "");
        if (is_hash)
            append_key(writing, g_array_index(items, uint64_t, i), depth + 1);
        append_value(writing, g_array_index(items, uint64_t, i + is_hash), depth + 1);
    }
    if (has_more)
        g_string_append(writing->text, items->len ? ", " CUT : CUT);
    g_string_append_c(writing->text, is_hash ? '}' : ']');
}

struct field_writing {
    const struct writing *writing;
    uint32_t depth;
    uint32_t count;
    bool is_member;
};

// Ruby's own hidden variables have no `@`. Of those, only an exception's message is shown.
static void append_field(uint64_t id, uint64_t value, void *data)
{
    struct field_writing *fields = data;
    const struct writing *writing = fields->writing;
    const uint32_t limit = fields->depth < MAX_OBJECT_DEPTH ? MAX_ITEMS : 0;

    if (fields->count > limit || is_full(writing) ||
        value == writing->values->reader->layout->undefined)
        return;

    const char *name = ruby_values_name(writing->values, id);
    if (!fields->is_member && g_strcmp0(name, "mesg") == 0)
        name = "message";
    else if (!fields->is_member && (!name || *name != '@'))
        return;
    g_string_append(writing->text, fields->count ? ", " : " ");
    if (fields->count++ == limit) {
        g_string_append(writing->text, CUT);
        return;
    }
    if (name)
        g_string_append_printf(writing->text, "%s=", name);
    append_value(writing, value, fields->depth + 1);
}

static void keep_member(uint64_t id G_GNUC_UNUSED, uint64_t value, void *members)
{
    g_array_append_val((GArray *)members, value);
}

static bool append_range(const struct writing *writing, const struct heap_slot *slot,
                         uint32_t depth)
{
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    const uint64_t nil = writing->ruby->vm->layout->nil;

    ruby_members_each(writing->values->variables, slot, keep_member, members);
    if (members->len != RANGE_MEMBERS)
        return false;

    const uint64_t *parts = &g_array_index(members, uint64_t, 0);
    if (parts[0] != nil)
        append_value(writing, parts[0], depth + 1);
    g_string_append(writing->text, parts[2] == RUBY_TRUE ? "..." : "..");
    if (parts[1] != nil)
        append_value(writing, parts[1], depth + 1);
    return true;
}

// Exact up to 64 bits; NAN if it is no Integer that can be read.
static long double integer_of(const struct writing *writing, uint64_t value)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    struct ruby_copy copy;

    if (value & 1)
        return (long double)(int64_t)(value - 1) / 2;
    return ruby_values_copy(writing->values, value, &copy) &&
                   heap_slot_type(&copy.slot) == RUBY_T_BIGNUM &&
                   number_text_append_bignum(digits, writing->values->reader, &copy.slot)
               ? strtold(digits->str, NULL)
               : NAN;
}

// Its structure starts with the nanoseconds since the epoch. They are a Bignum from 2116 on, and
// mostly a Rational once a Float has been added.
static bool append_time(const struct writing *writing, const struct heap_slot *slot)
{
    struct heap_reader *reader = writing->values->reader;
    const uint64_t since_epoch = heap_word(reader, ruby_data_object(reader, slot).address);
    struct ruby_copy copy;
    const bool is_rational = ruby_values_copy(writing->values, since_epoch, &copy) &&
                             heap_slot_type(&copy.slot) == RUBY_T_RATIONAL;
    const long double time_ns = is_rational ? integer_of(writing, copy.words[OBJECT_FIRST]) /
                                                  integer_of(writing, copy.words[OBJECT_FIRST + 1])
                                            : integer_of(writing, since_epoch);
    const long double seconds = time_ns / NS_PER_SECOND;

    if (!(seconds > -MAX_TIME_SECONDS && seconds < MAX_TIME_SECONDS))
        return false;

    const int64_t whole = (int64_t)seconds;
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc(whole - (seconds < (long double)whole));
    if (!time)
        return false;

    g_autofree char *text = g_date_time_format(time, "%Y-%m-%d %H:%M:%S UTC");
    g_string_append(writing->text, text);
    return true;
}

// False unless its kind has a notation of its own.
static bool append_special(const struct writing *writing, const struct heap_slot *slot,
                           const char *class_name, uint32_t depth)
{
    const uint32_t type = heap_slot_type(slot);

    if (type == RUBY_T_BIGNUM)
        return number_text_append_bignum(writing->text, writing->values->reader, slot);
    if (type == RUBY_T_DATA && g_str_equal(class_name, "Time"))
        return append_time(writing, slot);
    if (type == RUBY_T_STRUCT && g_str_equal(class_name, "Range") && depth <= MAX_DEPTH)
        return append_range(writing, slot, depth);
    if (type == RUBY_T_RATIONAL && depth <= MAX_DEPTH) {
        g_string_append_c(writing->text, '(');
        append_value(writing, slot->words[OBJECT_FIRST], depth + 1);
        g_string_append_c(writing->text, '/');
        append_value(writing, slot->words[OBJECT_FIRST + 1], depth + 1);
        g_string_append_c(writing->text, ')');
        return true;
    }

    g_autofree char *source =
        type == RUBY_T_REGEXP ? ruby_string(writing->ruby, slot->words[REGEXP_SOURCE]) : NULL;
    if (source)
        g_string_append_printf(writing->text, "#<%s %s>", class_name, source);
    return source != NULL;
}

static void append_instance(const struct writing *writing, const struct heap_slot *slot,
                            uint32_t depth)
{
    const struct ruby *ruby = writing->ruby;
    const uint32_t type = heap_slot_type(slot);
    struct field_writing fields = {writing, depth, 0, type == RUBY_T_STRUCT};
    struct ruby_object klass;
    g_autofree char *name =
        walk_class(&ruby->memory, &ruby->vm->walk, slot->words[OBJECT_CLASS], &klass)
            ? ruby_class_name(ruby, klass.address)
            : NULL;

    if (name && append_special(writing, slot, name, depth))
        return;
    g_string_append_printf(writing->text, "#<%s", name ? name : "(anonymous)");
    if (type == RUBY_T_OBJECT)
        ruby_variables_each(writing->values->variables, slot, append_field, &fields);
    else if (type == RUBY_T_STRUCT)
        ruby_members_each(writing->values->variables, slot, append_field, &fields);
    g_string_append_c(writing->text, '>');
}

static void append_module(const struct writing *writing, const struct heap_slot *slot)
{
    g_autofree char *name = ruby_class_name(writing->ruby, slot->address);
    const char *anonymous = heap_slot_type(slot) == RUBY_T_CLASS ? "#<Class>" : "#<Module>";

    g_string_append(writing->text, name ? name : anonymous);
}

static void append_object(const struct writing *writing, const struct heap_slot *slot,
                          uint32_t depth)
{
    switch (heap_slot_type(slot)) {
    case RUBY_T_STRING:
        append_string(writing, slot->address, depth ? MAX_INNER_STRING : VALUE_TEXT_MAX_STRING);
        break;
    case RUBY_T_SYMBOL:
        append_symbol(writing, slot->address);
        break;
    case RUBY_T_ARRAY:
    case RUBY_T_HASH:
        append_collection(writing, slot, depth);
        break;
    case RUBY_T_CLASS:
    case RUBY_T_MODULE:
        append_module(writing, slot);
        break;
    case RUBY_T_NONE:
    case RUBY_T_ZOMBIE:
    case RUBY_T_MOVED:
    case RUBY_T_IMEMO:
    case RUBY_T_ICLASS:
        g_string_append(writing->text, UNREADABLE);
        break;
    default:
        append_instance(writing, slot, depth);
    }
}

static void append_value(const struct writing *writing, uint64_t value, uint32_t depth)
{
    struct ruby_copy copy;
    double number;

    if (value & 1)
        g_string_append_printf(writing->text, "%" PRId64, (int64_t)(value - 1) / 2);
    else if (value == writing->ruby->vm->layout->nil)
        g_string_append(writing->text, "nil");
    else if (!value || value == RUBY_TRUE)
        g_string_append(writing->text, value ? "true" : "false");
    else if ((uint8_t)value == RUBY_SYMBOL_TAG)
        append_symbol(writing, value);
    else if (ruby_values_float(writing->values, value, &number))
        number_text_append_float(writing->text, number);
    else if (ruby_values_copy(writing->values, value, &copy))
        append_object(writing, &copy.slot, depth);
    else
        g_string_append(writing->text, UNREADABLE);
}
// NOLINTEND(misc-no-recursion)

char *value_text(struct ruby_values *values, uint64_t value)
{
    g_autoptr(GString) raw = g_string_new(NULL);
    GString *text = g_string_new(NULL);

    ruby_values_begin(values);
    append_value(&(struct writing){values, values->reader->ruby, raw}, value, 0);
    text_append_printable(text, raw->str);

    const size_t limit = *text->str == '"' ? VALUE_TEXT_MAX_STRING : VALUE_TEXT_MAX_OTHER;
    if (text->len > limit) {
        const char *end = g_utf8_find_prev_char(text->str, text->str + limit + 1);

        g_string_append(g_string_truncate(text, (gsize)(end - text->str)), CUT);
    }
    return g_string_free(text, FALSE);
}
