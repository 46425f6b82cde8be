#include "format/collapsed_reader.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define MAX_DEPTH     4096
#define MAX_MAGNITUDE 0x1p61
#define MAX_KNOWN     100000 // frames; the profile keeps those that it has room for
#define SNIFFED_SIZE  4096

struct reader {
    const struct pprof_reading *reading;
    struct profile *profile;
    const struct labels *labels;
    GHashTable *frames; // by their text
    GPtrArray *stack;
    int columns;         // of numbers
    double fractions[2]; // what rounding has left of each column so far
};

// A place in the text. Lines are copied one at a time, since a file may have a hundred million.
struct lines {
    const char *next;
    const char *end;
    char separator;
    size_t number; // of the last one taken
};

struct number {
    int64_t whole;
    double fraction;
};

bool collapsed_recognises(GBytes *file)
{
    size_t size = 0;
    const char *text = g_bytes_get_data(file, &size);

    for (size_t i = 0; !text_is_utf16(file) && i < MIN(size, SNIFFED_SIZE); i++) {
        if (g_ascii_iscntrl(text[i]) && !g_ascii_isspace(text[i]))
            return false;
    }
    return size > 0;
}

// rbspy writes "name - file:line", or "name [c function] - (unknown)".
static const struct frame *parse_frame(const char *text)
{
    g_autofree char *name = g_utf8_make_valid(text, -1);
    char *file = g_strrstr(name, " - ");
    gint64 line = 0;

    if (file) {
        *file = '\0';
        file += strlen(" - ");

        char *colon = strrchr(file, ':');
        if (colon && g_ascii_string_to_signed(colon + 1, 10, 0, G_MAXINT32, &line, NULL))
            *colon = '\0';
    }

    const struct function *function = function_get(name, file ? file : "", 0);
    const struct frame *frame = frame_get(function, (int32_t)line);
    function_unref(function);
    return frame;
}

static const struct frame *frame_named(const struct reader *reader, const char *text)
{
    const struct frame *frame = g_hash_table_lookup(reader->frames, text);

    if (!frame) {
        frame = parse_frame(text);
        g_hash_table_insert(reader->frames, g_strdup(text), (void *)frame);
    }
    return frame;
}

// Cuts the last word off the line, if that is a number.
static bool take_number(char *line, struct number *number)
{
    char *word = line + strlen(line);
    char *end = NULL;

    while (word > line && !g_ascii_isspace(word[-1]))
        word--;

    const double value = g_ascii_strtod(word, &end);
    if (word == line || !*word || *end || word[strspn(word, "-+.0123456789eE")] ||
        fabs(value) > MAX_MAGNITUDE)
        return false;
    *number = strpbrk(word, ".eE") ? (struct number){llround(value), value - round(value)}
                                   : (struct number){g_ascii_strtoll(word, NULL, 10), 0};
    *word = '\0';
    g_strchomp(line);
    return true;
}

static void read_stack(const struct reader *reader, char *line)
{
    g_ptr_array_set_size(reader->stack, 0);
    if (g_hash_table_size(reader->frames) > MAX_KNOWN)
        g_hash_table_remove_all(reader->frames);
    for (char *end = line + strlen(line); end >= line; end--) {
        if (end > line && end[-1] != ';')
            continue;
        if (*end && reader->stack->len == MAX_DEPTH - 1) {
            g_ptr_array_add(reader->stack, (void *)frame_named(reader, FRAME_TRUNCATED));
            return;
        }
        if (*end)
            g_ptr_array_add(reader->stack, (void *)frame_named(reader, end));
        if (end == line)
            break;
        end[-1] = '\0';
    }
    if (!reader->stack->len)
        g_ptr_array_add(reader->stack, (void *)frame_named(reader, FRAME_UNKNOWN));
}

// Rounding each line by itself would lose all that are under a half.
static int64_t round_amount(struct reader *reader, int column, const struct number *number)
{
    if (number->fraction == 0)
        return number->whole;

    const double left = reader->fractions[column] + number->fraction;
    profile_add_comment(reader->profile, "fractions are rounded, so that each sum is right to 1");
    reader->fractions[column] = left - round(left);
    return number->whole + llround(left);
}

// NULL, or what is wrong.
static const char *add_line(struct reader *reader, char *line)
{
    struct number numbers[2] = {0};

    if (!take_number(line, &numbers[0]))
        return "does not end in a number";
    if (reader->columns == 2 && !take_number(line, &numbers[1]))
        return "has only one number";

    const int64_t amounts[] = {round_amount(reader, 0, &numbers[0]),
                               round_amount(reader, 1, &numbers[1])};
    if (profile_magnitude(reader->profile) +
            2 * (fabs((double)amounts[0]) + fabs((double)amounts[1])) >
        MAX_MAGNITUDE)
        return "has a number that is too large to add up";
    read_stack(reader, line);
    for (int i = 0; i < 2; i++) {
        const struct sample sample = {.count = amounts[i],
                                      .weight = amounts[i],
                                      .labels = reader->labels,
                                      .depth = reader->stack->len,
                                      .frames = (const struct frame *const *)reader->stack->pdata};

        if (amounts[i])
            (i || reader->reading->is_base ? profile_add_base : profile_add)(reader->profile,
                                                                             &sample);
    }
    return NULL;
}

// A name may start with "#" too, as in "#<Class:Cart>#sum".
static bool is_comment(const char *line)
{
    return *line == '#' && (g_ascii_isspace(line[1]) || !g_ascii_isdigit(line[strlen(line) - 1]));
}

// The next that is neither blank nor a comment, trimmed, as a new string. NULL at the end.
static char *take_line(struct lines *lines)
{
    while (lines->next < lines->end) {
        const char *start = lines->next;
        const char *found = memchr(start, lines->separator, (size_t)(lines->end - start));
        const size_t size = (size_t)((found ? found : lines->end) - start);
        g_autofree char *line = size ? g_strstrip(g_strndup(start, size)) : NULL;

        lines->next = found ? found + 1 : lines->end;
        lines->number++;
        if (line && *line && !is_comment(line))
            return g_steal_pointer(&line);
    }
    return NULL;
}

// A name may end in a number too, so it takes two on every line to make a comparison.
static int count_columns(struct lines lines)
{
    int columns = 0;

    for (char *line; columns != 1 && (line = take_line(&lines)); g_free(line)) {
        struct number number;

        if (take_number(line, &number))
            columns = take_number(line, &number) ? 2 : 1;
    }
    return columns;
}

static bool add_lines(struct reader *reader, struct lines lines, GError **error)
{
    const char *fault = NULL;

    reader->columns = count_columns(lines);
    if (!reader->columns || (reader->columns == 2 && reader->reading->is_base)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    reader->columns
                        ? "it is a comparison itself, and cannot be the base of another"
                        : "it is text, but neither pprof nor collapsed stacks like `main;work 12`");
        return false;
    }
    if (reader->columns == 2)
        profile_mark_comparison(reader->profile);
    for (char *line; !fault && (line = take_line(&lines)); g_free(line))
        fault = add_line(reader, line);
    if (fault)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it is neither pprof nor collapsed stacks: line %zu %s", lines.number, fault);
    return !fault;
}

static bool find_lines(GBytes *content, struct lines *lines, GError **error)
{
    size_t size = 0;
    const char *text = g_bytes_get_data(content, &size);

    if (memchr(text, '\0', size)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: its text has a NUL byte");
        return false;
    }
    *lines = (struct lines){
        .next = text,
        .end = text + size,
        .separator = memchr(text, '\n', size) ? '\n' : '\r',
    };
    return true;
}

static bool check_wanted(const struct pprof_reading *reading, const struct profile *profile,
                         const struct profile_type *type, GError **error)
{
    const char *column = reading->wanted.column;

    if (reading->wanted.type || (column && g_ascii_strcasecmp(column, type->name) != 0) ||
        (reading->filter && label_filter_count(reading->filter)))
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "collapsed stacks have no type, columns or labels to choose by");
    else if (profile && profile_header(profile)->type != type)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "collapsed stacks have no unit, and the files before them measure %s",
                    profile_header(profile)->type->name);
    else
        return true;
    return false;
}

bool collapsed_read(GBytes *file, const struct pprof_reading *reading, struct profile **profile,
                    GError **error)
{
    const struct profile_type *type = profile_type_of_values(
        &(struct value_type){"samples", "count"}, &(struct value_type){0}, NULL);
    g_autoptr(GBytes) text =
        check_wanted(reading, *profile, type, error) ? text_decode_file(file, error) : NULL;
    struct lines lines;

    if (!text || !find_lines(text, &lines, error))
        return false;
    if (!*profile)
        *profile = profile_new(&(struct profile_header){.type = type, .period = 1});

    g_autoptr(const_labels) labels = labels_get(NULL, 0);
    g_autoptr(GHashTable) frames =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)frame_unref);
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    struct reader reader = {.reading = reading,
                            .profile = *profile,
                            .labels = labels,
                            .frames = frames,
                            .stack = stack};
    return add_lines(&reader, lines, error);
}
