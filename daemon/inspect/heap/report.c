#include "inspect/heap/report.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/table.h"

#define MAX_HOLDERS  15
#define MAX_CLASSES  15
#define MAX_BRANCHES 4
#define MAX_INDENT   3
// A line goes on through the holder that has this share of it. It has lines of its own below it for
// those with the second share of the whole.
#define MAIN_SHARE   0.8
#define BRANCH_SHARE 0.05

struct entry {
    uint32_t stack;
    const char *name;
    struct heap_amount amount;
};

struct report {
    const struct stack_node *nodes;
    uint32_t node_count;
    struct heap_amount *totals; // by stack
    double whole;               // of the bytes; of growth, those that grew
    bool is_growth;
    GString *text;
};

struct account {
    const char *name;
    const char *meaning;
    int64_t bytes;
};

static char *size_text(int64_t bytes, bool is_growth)
{
    g_autofree char *size = profile_type_amount(&profile_types[PROFILE_HEAP], bytes);

    return g_strconcat(is_growth && bytes > 0 ? "+" : "", size, NULL);
}

static int largest_first(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    return a->amount.bytes != b->amount.bytes ? (a->amount.bytes < b->amount.bytes ? 1 : -1)
                                              : g_strcmp0(a->name, b->name);
}

static GArray *list_children(const struct report *report, uint32_t parent)
{
    GArray *children = g_array_new(FALSE, FALSE, sizeof(struct entry));

    for (uint32_t stack = parent + 1; stack < report->node_count; stack++) {
        if (report->nodes[stack].parent != parent || report->totals[stack].bytes <= 0)
            continue;

        const struct entry child = {stack, report->nodes[stack].frame->function->name,
                                    report->totals[stack]};
        g_array_append_val(children, child);
    }
    g_array_sort(children, largest_first);
    return children;
}

static void append_amounts(const struct report *report, struct heap_amount amount)
{
    g_autofree char *size = size_text(amount.bytes, report->is_growth);

    g_string_append_printf(report->text, "%12s %5.1f%% %10" PRId64 "  ", size,
                           100 * (double)amount.bytes / report->whole, amount.count);
}

static void append_holder(const struct report *report, struct entry entry, int indent)
{
    const struct frame *place = NULL;
    g_autoptr(GArray) children = NULL;

    append_amounts(report, entry.amount);
    g_string_append_printf(report->text, "%*s%s", 2 * indent, "", indent ? "> " : "");
    for (struct entry at = entry;; at = g_array_index(children, struct entry, 0)) {
        const struct frame *frame = report->nodes[at.stack].frame;

        text_append_printable(report->text, at.name);
        place = *frame->function->file ? frame : place;
        g_clear_pointer(&children, g_array_unref);
        children = list_children(report, at.stack);
        if (!children->len || (double)g_array_index(children, struct entry, 0).amount.bytes <
                                  MAIN_SHARE * (double)entry.amount.bytes)
            break;
        g_string_append(report->text, " > ");
    }
    if (place)
        table_append_place(g_string_append(report->text, "  "), place->function->file,
                           frame_line(place));
    g_string_append_c(report->text, '\n');
    for (guint i = 0; i < MIN(children->len, MAX_BRANCHES) && indent < MAX_INDENT; i++) {
        const struct entry child = g_array_index(children, struct entry, i);

        if ((double)child.amount.bytes >= BRANCH_SHARE * report->whole)
            append_holder(report, child, indent + 1);
    }
}

static void append_holders(const struct report *report)
{
    g_autoptr(GArray) roots = list_children(report, STACK_EMPTY);

    g_string_append_printf(report->text, "\n%12s %6s %10s  HOLDER\n", "BYTES", "SHARE", "OBJECTS");
    for (guint i = 0; i < MIN(roots->len, MAX_HOLDERS); i++)
        append_holder(report, g_array_index(roots, struct entry, i), 0);
}

static void append_classes(const struct report *report, const struct profile *profile)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) classes = g_array_new(FALSE, FALSE, sizeof(struct entry));

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const struct function *klass = report->nodes[row->stack].frame->function;
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, klass));

        if (!place) {
            place = g_array_append_vals(classes, &(struct entry){.name = klass->name}, 1)->len;
            g_hash_table_insert(places, (void *)klass, GUINT_TO_POINTER(place));
        }
        g_array_index(classes, struct entry, place - 1).amount.count += row->count;
        g_array_index(classes, struct entry, place - 1).amount.bytes += row->weight;
    }
    g_array_sort(classes, largest_first);
    g_string_append_printf(report->text, "\n%12s %6s %10s  CLASS\n", "BYTES", "SHARE", "OBJECTS");
    for (guint i = 0; i < MIN(classes->len, MAX_CLASSES); i++) {
        const struct entry *klass = &g_array_index(classes, struct entry, i);

        if (klass->amount.bytes <= 0)
            break;
        append_amounts(report, klass->amount);
        text_append_printable(report->text, klass->name);
        g_string_append_c(report->text, '\n');
    }
}

// Those that are 0 are to be left out.
static GArray *list_accounts(const struct heap_reading *reading, bool is_growth)
{
    const struct heap_accounts *accounts = &reading->accounts;
    const int64_t rest = heap_accounts_rest(accounts);
    const bool is_short = rest < 0 && !is_growth;
    const struct account all[] = {
        {"Ruby's objects", "live, with their buffers", accounts->data},
        {"code", "classes, methods and their caches", accounts->code},
        {reading->has_holders ? "garbage" : "garbage or new", "until the next collection",
         accounts->garbage},
        {"without a holder", "until the next major collection", accounts->unheld},
        {"free slots", "in Ruby's own pages", accounts->free_slots},
        {"files", "the program, its libraries and shared memory", accounts->files},
        {"swapped out", "of all these", -accounts->swapped},
        {is_short ? "never touched" : "the rest",
         is_short ? "room in buffers, which takes no memory yet"
                  : "C libraries, stacks, JIT code, and what malloc has not given back",
         rest},
    };

    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct account)), all,
                               G_N_ELEMENTS(all));
}

static void append_accounts(const struct report *report, const struct heap_reading *reading)
{
    g_autoptr(GArray) all = list_accounts(reading, report->is_growth);
    g_autofree char *resident = size_text(reading->accounts.resident, report->is_growth);

    g_string_append_printf(report->text, "\n%12s  RESIDENT MEMORY\n", resident);
    for (guint i = 0; i < all->len; i++) {
        const struct account *account = &g_array_index(all, struct account, i);
        g_autofree char *size = size_text(account->bytes, report->is_growth);

        if (account->bytes)
            g_string_append_printf(report->text, "%12s  %s: %s\n", size, account->name,
                                   account->meaning);
    }
}

char *heap_report_accounts(const struct heap_reading *reading)
{
    const bool is_growth = profile_header(reading->profile)->duration_ns > 0;
    g_autoptr(GArray) all = list_accounts(reading, is_growth);
    g_autofree char *resident = size_text(reading->accounts.resident, is_growth);
    GString *text = g_string_new(NULL);
    const char *separator = ": ";

    g_string_printf(text, "%s resident", resident);
    for (guint i = 0; i < all->len; i++) {
        const struct account *account = &g_array_index(all, struct account, i);
        g_autofree char *size = size_text(account->bytes, is_growth);

        if (!account->bytes)
            continue;
        g_string_append_printf(text, "%s%s %s", separator, account->name, size);
        separator = ", ";
    }
    return g_string_free(text, FALSE);
}

static void add_up(struct report *report, const struct profile *profile)
{
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);

        report->totals[row->stack].count += row->count;
        report->totals[row->stack].bytes += row->weight;
        report->whole += (double)MAX(row->weight, 0);
    }
    for (uint32_t stack = report->node_count; stack-- > 1;) {
        report->totals[report->nodes[stack].parent].count += report->totals[stack].count;
        report->totals[report->nodes[stack].parent].bytes += report->totals[stack].bytes;
    }
}

void heap_report_write(const struct heap_reading *reading, const char *title, struct sink *sink)
{
    const struct profile *profile = reading->profile;
    const int64_t duration_ns = profile_header(profile)->duration_ns;
    const GPtrArray *comments = profile_comments(profile);
    struct report report = {
        .nodes = stack_tree_nodes(profile_stacks(profile)),
        .node_count = stack_tree_size(profile_stacks(profile)),
        .is_growth = duration_ns > 0,
        .text = sink->text,
    };
    g_autofree struct heap_amount *totals = g_new0(struct heap_amount, report.node_count);
    g_autofree char *size = size_text(profile_total_weight(profile), report.is_growth);

    report.totals = totals;
    add_up(&report, profile);
    g_string_append_printf(report.text, "%s: %s in %" PRId64 " live objects", title, size,
                           profile_total_count(profile));
    if (report.is_growth)
        g_string_append_printf(report.text, " over %.1f s", (double)duration_ns / NS_PER_SECOND);
    g_string_append_c(report.text, '\n');
    if (report.whole > 0 && reading->has_holders)
        append_holders(&report);
    if (report.whole > 0)
        append_classes(&report, profile);
    append_accounts(&report, reading);
    for (guint i = 0; i < comments->len; i++) {
        text_append_printable(g_string_append(report.text, i ? "Note: " : "\nNote: "),
                              comments->pdata[i]);
        g_string_append(report.text, ".\n");
    }
}
