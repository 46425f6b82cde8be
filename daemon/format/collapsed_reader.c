#include "format/collapsed_reader.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

#define MAX_DEPTH       4096
#define MAX_MAGNITUDE   0x1p61
#define SNIFFED_SIZE    4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    const struct pprof_reading *reading;
    struct profile *profile;
    const struct labels *labels;
    GHashTable *frames; // by their text
    GPtrArray *stack;
    int columns; // of numbers, as the first line has them
};

// Windows's shells save a command's output as UTF-16.
static bool is_utf16(const char *text, size_t size)
{
    return size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0);
}

bool collapsed_recognises(GBytes *file)
{
    size_t size = 0;
    const char *text = g_bytes_get_data(file, &size);

    for (size_t i = 0; !is_utf16(text, size) && i < MIN(size, SNIFFED_SIZE); i++) {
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
static bool take_number(char *line, int64_t *number)
{
    char *word = line + strlen(line);
    char *end = NULL;

    while (word > line && !g_ascii_isspace(word[-1]))
        word--;

    const double value = g_ascii_strtod(word, &end);
    if (word == line || !*word || *end || word[strspn(word, "-+.0123456789e")] ||
        fabs(value) > MAX_MAGNITUDE)
        return false;
    *number = strpbrk(word, ".e") ? llround(value) : g_ascii_strtoll(word, NULL, 10);
    *word = '\0';
    g_strchomp(line);
    return true;
}

static void read_stack(const struct reader *reader, char *line)
{
    g_ptr_array_set_size(reader->stack, 0);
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

// NULL, or what is wrong.
static const char *add_line(struct reader *reader, char *line)
{
    int64_t amounts[2] = {0};

    if (!take_number(line, &amounts[0]))
        return "does not end in a number";
    if (reader->columns == 2 && !take_number(line, &amounts[1]))
        return "has only one number";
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

// A name may end in a number too, so it takes two on every line to make a comparison.
static int count_columns(char *const *lines)
{
    int columns = 0;

    for (; *lines && columns != 1; lines++) {
        g_autofree char *copy = g_strdup(*lines);
        int64_t number;

        if (take_number(copy, &number))
            columns = take_number(copy, &number) ? 2 : 1;
    }
    return columns;
}

static bool add_lines(struct reader *reader, char **lines, GError **error)
{
    for (char **line = lines; *line; line++) {
        if (*g_strstrip(*line) == '#' && !g_ascii_isdigit((*line)[strlen(*line) - 1]))
            **line = '\0';
    }
    reader->columns = count_columns(lines);
    if (!reader->columns || (reader->columns == 2 && reader->reading->is_base)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    reader->columns
                        ? "it is a comparison itself, and cannot be the base of another"
                        : "it is text, but neither pprof nor collapsed stacks like `main;work 12`");
        return false;
    }
    for (size_t i = 0; lines[i]; i++) {
        const char *fault = *lines[i] ? add_line(reader, lines[i]) : NULL;

        if (fault) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                        "it is neither pprof nor collapsed stacks: line %zu %s", i + 1, fault);
            return false;
        }
    }
    return true;
}

static GStrv split_lines(GBytes *file, GError **error)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(file, &size);
    g_autofree char *text = is_utf16(bytes, size) ? g_convert(bytes, (gssize)size, "UTF-8",
                                                              "UTF-16", NULL, &size, error)
                                                  : g_strndup(bytes, size);

    if (!text)
        return NULL;
    if (strlen(text) != size) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: its text has a NUL byte");
        return NULL;
    }
    return g_strsplit(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0),
                      strchr(text, '\n') ? "\n" : "\r", -1);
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
    g_auto(GStrv) lines =
        check_wanted(reading, *profile, type, error) ? split_lines(file, error) : NULL;

    if (!lines)
        return false;
    if (!*profile)
        *profile = profile_new(&(struct profile_header){.type = type, .period = 1});

    g_autoptr(const_labels) labels = labels_get(NULL, 0);
    g_autoptr(GHashTable) frames =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)frame_unref);
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    return add_lines(&(struct reader){reading, *profile, labels, frames, stack, 0}, lines, error);
}
