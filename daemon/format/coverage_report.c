#include "format/coverage_report.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "format/table.h"

#define DAY_SECONDS    86400
#define MAX_NEIGHBOURS 256

struct tally {
    guint by_sign[SIGN_RAN + 1];
    guint all;
};

static const struct covered_method *method_at(const GPtrArray *methods, guint index)
{
    return methods->pdata[index];
}

// From `first` to the end of its file.
static struct tally tally_file(const GPtrArray *methods, guint first)
{
    struct tally tally = {0};

    for (guint i = first;
         i < methods->len && method_at(methods, i)->file == method_at(methods, first)->file; i++) {
        tally.by_sign[method_at(methods, i)->sign]++;
        tally.all++;
    }
    return tally;
}

GPtrArray *coverage_report_notes(const struct coverage *coverage)
{
    const double all = (double)coverage->read_seconds + (double)coverage->unread_seconds;
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < coverage->notes->len; i++)
        g_ptr_array_add(notes, g_strdup(coverage->notes->pdata[i]));
    if ((double)coverage->unread_seconds > all / 100)
        g_ptr_array_add(notes,
                        g_strdup_printf("%.0f%% of the processes' time came after their last "
                                        "readings, and only samples saw it",
                                        100 * (double)coverage->unread_seconds / all));
    if (coverage->is_full)
        g_ptr_array_add(notes,
                        g_strdup("there are too many methods to keep, and some are left out"));
    g_ptr_array_add(notes,
                    g_strdup("a file that was never loaded is not in the VM, and so not here"));
    return notes;
}

static void append_time(GString *text, const char *before, int64_t seconds)
{
    g_autoptr(GDateTime) time = seconds ? g_date_time_new_from_unix_utc(seconds) : NULL;
    g_autofree char *written = time ? g_date_time_format_iso8601(time) : NULL;

    if (written)
        g_string_append(g_string_append(text, before), written);
}

static void append_counts(GString *text, const struct tally *tally)
{
    g_string_append_printf(text, "%7u %7u %5.0f%% %7u %11u  ", tally->all, tally->by_sign[SIGN_RAN],
                           floor(100.0 * tally->by_sign[SIGN_RAN] / MAX(tally->all, 1)),
                           tally->by_sign[SIGN_NONE], tally->by_sign[SIGN_UNKNOWN]);
}

static void write_files(const GPtrArray *methods, struct sink *sink)
{
    struct tally sum = {0};

    g_string_append(sink->text, "\nDefined     Ran  Share No call Cannot tell  File\n");
    for (guint i = 0; i < methods->len && sink_drain(sink); i = sum.all) {
        const struct tally tally = tally_file(methods, i);

        append_counts(sink->text, &tally);
        text_append_printable(sink->text, method_at(methods, i)->file);
        g_string_append_c(sink->text, '\n');
        sum.all += tally.all;
        for (size_t sign = 0; sign < G_N_ELEMENTS(sum.by_sign); sign++)
            sum.by_sign[sign] += tally.by_sign[sign];
    }
    append_counts(sink->text, &sum);
    g_string_append(sink->text, "(all)\n");
}

// As a macro's reader and writer do, which can only be deleted together.
static bool shares_line_that_ran(const GPtrArray *methods, guint index)
{
    const struct covered_method *own = method_at(methods, index);

    for (int step = -1; step <= 1; step += 2) {
        for (guint i = index + (guint)step, left = MAX_NEIGHBOURS;
             i < methods->len && left-- > 0 && method_at(methods, i)->line == own->line &&
             method_at(methods, i)->file == own->file;
             i += (guint)step) {
            if (method_at(methods, i)->sign == SIGN_RAN)
                return true;
        }
    }
    return false;
}

static void write_methods(const struct coverage *coverage, const GPtrArray *methods,
                          enum run_sign sign, const char *title, struct sink *sink)
{
    for (guint i = 0; i < methods->len && sink_drain(sink); i++) {
        const struct covered_method *method = method_at(methods, i);

        if (method->sign != sign)
            continue;
        if (title)
            g_string_append_printf(sink->text, "\n%s\n", g_steal_pointer(&title));
        table_append_place(g_string_append(sink->text, "  "), method->file, method->line);
        text_append_printable(g_string_append(sink->text, "  "), method->name);
        if (shares_line_that_ran(methods, i))
            g_string_append(sink->text, "  (its line defines others that ran)");
        if (method->since > coverage->since + DAY_SECONDS)
            append_time(sink->text, "  watched since ", method->since);
        g_string_append_c(sink->text, '\n');
    }
}

void coverage_report_text(const struct coverage *coverage, struct sink *sink)
{
    g_autoptr(GPtrArray) methods = coverage_list(coverage, false);
    g_autoptr(GPtrArray) notes = coverage_report_notes(coverage);
    guint ran = 0;

    for (guint i = 0; i < methods->len; i++)
        ran += method_at(methods, i)->sign == SIGN_RAN;
    g_string_append_printf(sink->text, "%u of %u methods ran", ran, methods->len);
    append_time(sink->text, ", watched since ", coverage->since);
    append_time(sink->text, " until ", coverage->until);
    g_string_append_c(sink->text, '\n');
    for (guint i = 0; i < notes->len; i++) {
        text_append_printable(g_string_append(sink->text, "Note: "), notes->pdata[i]);
        g_string_append_c(sink->text, '\n');
    }
    write_files(methods, sink);
    write_methods(coverage, methods, SIGN_NONE, "No call seen:", sink);
    write_methods(coverage, methods, SIGN_UNKNOWN, "Cannot tell:", sink);
}

static bool is_for_lcov(const struct covered_method *method)
{
    return method->sign != SIGN_UNKNOWN && method->line > 0;
}

// Its readers split at commas, and know a function by its name.
static char *lcov_name(const struct covered_method *method, GHashTable *taken)
{
    g_autofree char *name = g_strdelimit(text_printable(method->name), ",", ';');

    return g_hash_table_add(taken, (void *)method->name)
               ? g_steal_pointer(&name)
               : g_strdup_printf("%s (line %d)", name, method->line);
}

static void append_lcov_lines(GString *text, const GPtrArray *methods)
{
    guint found = 0;
    guint hit = 0;

    for (guint i = 0; i < methods->len;) {
        const int32_t line = method_at(methods, i)->line;
        bool has_run = false;

        for (; i < methods->len && method_at(methods, i)->line == line; i++)
            has_run |= method_at(methods, i)->sign == SIGN_RAN;
        g_string_append_printf(text, "DA:%d,%d\n", line, has_run);
        found++;
        hit += has_run;
    }
    g_string_append_printf(text, "LF:%u\nLH:%u\n", found, hit);
}

static void append_lcov_file(GString *text, const GPtrArray *methods)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) counts = g_string_new(NULL);

    text_append_printable(g_string_append(text, "TN:\nSF:"), method_at(methods, 0)->file);
    g_string_append_c(text, '\n');
    for (guint i = 0; i < methods->len; i++) {
        const struct covered_method *method = method_at(methods, i);
        g_autofree char *name = lcov_name(method, taken);

        g_string_append_printf(text, "FN:%d,%s\n", method->line, name);
        g_string_append_printf(counts, "FNDA:%d,%s\n", method->sign == SIGN_RAN, name);
    }
    g_string_append_printf(text, "%sFNF:%u\nFNH:%u\n", counts->str, methods->len,
                           tally_file(methods, 0).by_sign[SIGN_RAN]);
    append_lcov_lines(text, methods);
    g_string_append(text, "end_of_record\n");
}

// A viewer fails on a file that it cannot open, such as "(eval)" or "-e".
static bool is_real_file(const char *path)
{
    return *path && !strchr("(<-", *path);
}

void coverage_report_lcov(const struct coverage *coverage, struct sink *sink)
{
    g_autoptr(GPtrArray) methods = coverage_list(coverage, false);
    g_autoptr(GPtrArray) own = g_ptr_array_new();

    for (guint i = 0; i < methods->len && sink_drain(sink);) {
        const char *file = method_at(methods, i)->file;

        g_ptr_array_set_size(own, 0);
        for (; i < methods->len && method_at(methods, i)->file == file; i++) {
            if (is_for_lcov(method_at(methods, i)))
                g_ptr_array_add(own, methods->pdata[i]);
        }
        if (own->len && is_real_file(file))
            append_lcov_file(sink->text, own);
    }
}
