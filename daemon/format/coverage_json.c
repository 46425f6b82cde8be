#include "format/coverage_json.h"

#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "base/json_reader.h"
#include "format/coverage_report.h"

#define MAX_SECONDS (INT64_C(1) << 40)
// A method's times until the list's own are known, which are the earliest and the latest.
#define WHOLE_SINCE (-1)
#define WHOLE_UNTIL INT64_MAX

struct method_reading {
    struct coverage *coverage;
    size_t count;
    size_t first_unsound; // counted from 1; 0 if there is none
};

static json_t *integer_if(bool is_wanted, int64_t value)
{
    return is_wanted ? json_integer(value) : NULL;
}

static json_t *describe(const struct coverage *coverage, const struct covered_method *method,
                        bool is_whole)
{
    return json_pack("{ss,ss,si,so,so*,so*,so*}", "name", method->name, "file", method->file,
                     "line", method->line, "ran",
                     method->sign == SIGN_UNKNOWN ? json_null() : json_boolean(method->sign),
                     "since", integer_if(method->since > coverage->since, method->since), "defined",
                     integer_if(is_whole && method->defined != coverage->until, method->defined),
                     "gone", method->is_gone ? json_true() : NULL);
}

void coverage_json_write(const struct coverage *coverage, const char *service, struct sink *sink)
{
    g_autoptr(GPtrArray) methods = coverage_list(coverage, service != NULL);
    g_autoptr(GPtrArray) lines = service ? g_ptr_array_new() : coverage_report_notes(coverage);
    json_t *notes = json_array();

    for (guint i = 0; i < lines->len; i++)
        json_array_append_new(notes, json_string(lines->pdata[i]));
    g_string_append_c(sink->text, '{');
    json_write(sink,
               json_pack("{ss*,so*,so*,so*,so*,so*,so}", "service", service, "since",
                         integer_if(coverage->since, coverage->since), "until",
                         integer_if(coverage->until, coverage->until), "read_seconds",
                         integer_if(coverage->read_seconds, coverage->read_seconds),
                         "unread_seconds",
                         integer_if(coverage->unread_seconds, coverage->unread_seconds), "full",
                         coverage->is_full ? json_true() : NULL, "notes", notes),
               JSON_COMPACT | JSON_EMBED);
    g_string_append(sink->text, ",\"methods\":[");
    for (guint i = 0; i < methods->len && json_start_item(sink, i); i++) {
        g_string_append(sink->text, service ? "" : "\n");
        json_write(sink, describe(coverage, methods->pdata[i], service != NULL), JSON_COMPACT);
    }
    g_string_append(sink->text, "]}\n");
}

static int64_t seconds_in(const json_t *object, const char *key, int64_t otherwise)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? (int64_t)CLAMP(json_number_value(value), 0, MAX_SECONDS)
                                 : otherwise;
}

static void read_method(const json_t *object, void *data)
{
    struct method_reading *reading = data;
    const json_t *ran = json_object_get(object, "ran");
    const json_t *line = json_object_get(object, "line");
    const struct covered_method method = {
        .name = json_string_value(json_object_get(object, "name")),
        .file = json_string_value(json_object_get(object, "file")),
        .line = (int32_t)CLAMP(json_integer_value(line), INT32_MIN, INT32_MAX),
        .sign = json_is_true(ran)    ? SIGN_RAN
                : json_is_false(ran) ? SIGN_NONE
                                     : SIGN_UNKNOWN,
        .since = seconds_in(object, "since", WHOLE_SINCE),
        .defined = seconds_in(object, "defined", WHOLE_UNTIL),
        .is_gone = json_is_true(json_object_get(object, "gone")),
    };

    reading->count++;
    if (method.name && method.file && json_is_integer(line) &&
        (json_is_boolean(ran) || json_is_null(ran)))
        coverage_add(reading->coverage, &method);
    else if (!reading->first_unsound)
        reading->first_unsound = reading->count;
}

static void fill_in_times(const struct coverage *coverage)
{
    g_autoptr(GPtrArray) methods = coverage_list(coverage, true);

    for (guint i = 0; i < methods->len; i++) {
        struct covered_method *method = methods->pdata[i];

        if (method->since == WHOLE_SINCE)
            method->since = coverage->since;
        if (method->defined == WHOLE_UNTIL)
            method->defined = coverage->until;
    }
}

// Those that follow from its figures are made again when it is written.
static void read_notes(struct coverage *coverage, const json_t *notes)
{
    g_autoptr(GPtrArray) derived = coverage_report_notes(coverage);

    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));

        if (note && !g_ptr_array_find_with_equal_func(derived, note, g_str_equal, NULL))
            coverage_add_note(coverage, "%s", note);
    }
}

static void explain_refusal(GBytes *text, GError **error)
{
    json_error_t fault;
    json_auto_t *root = json_loadb(g_bytes_get_size(text) ? g_bytes_get_data(text, NULL) : "",
                                   g_bytes_get_size(text), 0, &fault);

    if (root)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it is JSON, but has no list of methods as /coverage gives");
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is not JSON: line %d: %s", fault.line,
                    fault.text);
}

struct coverage *coverage_json_read(GBytes *text, uint32_t limit, char **service, GError **error)
{
    g_autoptr(coverage_t) coverage = coverage_new(limit);
    struct method_reading reading = {.coverage = coverage};
    json_auto_t *root = json_read_items(text, "methods", read_method, &reading);

    if (!json_is_array(json_object_get(root, "methods"))) {
        if (error)
            explain_refusal(text, error);
        return NULL;
    }
    if (reading.first_unsound) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "its method number %zu lacks a name, a file, a line or `ran`",
                    reading.first_unsound);
        return NULL;
    }
    coverage->since = seconds_in(root, "since", 0);
    coverage->until = seconds_in(root, "until", 0);
    coverage->read_seconds = seconds_in(root, "read_seconds", 0);
    coverage->unread_seconds = seconds_in(root, "unread_seconds", 0);
    coverage->is_full |= json_is_true(json_object_get(root, "full"));
    fill_in_times(coverage);
    read_notes(coverage, json_object_get(root, "notes"));
    if (service)
        *service = g_strdup(json_string_value(json_object_get(root, "service")));
    return g_steal_pointer(&coverage);
}
