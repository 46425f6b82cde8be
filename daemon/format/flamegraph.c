// One SVG, with the root on top. It reads without its script, which adds zoom and search, and
// scrolls the frames under the heading.
#include <math.h>
#include <string.h>

#include "base/assets.h"
#include "base/text.h"
#include "format/encoders.h"
#include "format/legend.h"
#include "format/table.h"
#include "format/text_limit.h"

// In pixels. Across, frames are placed in percent, so that the script can fill the window.
#define WIDTH           1200
#define MARGIN          12
#define ROW_HEIGHT      18
#define BASELINE        13
#define TEXT_INSET      4
#define CHARACTER_WIDTH 6.7
#define NARROWEST_FRAME 0.1

#define FEWEST_CHARACTERS 3
#define MOST_NAMED        3  // services, or versions, in the heading
#define COMMIT_DIGITS     40 // at least
#define SHOWN_DIGITS      12
#define FRAME_MARKUP_SIZE 120 // at least

struct box {
    double left; // these two are parts of the whole
    double width;
};

struct graph {
    const struct profile *profile;
    const struct method_node *nodes;
    const struct box *boxes; // by node
    GString *svg;
    double noise_limit;
    uint32_t depth;
    bool has_origin[G_N_ELEMENTS(legend)];
};

static void append_escaped(GString *svg, const char *text)
{
    g_autofree char *printable = text_printable(text);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);

    for (const char *at = escaped; *at; at = g_utf8_next_char(at)) {
        const gunichar character = g_utf8_get_char(at);
        // XML has no way to write these two.
        g_string_append_unichar(svg,
                                character == 0xfffe || character == 0xffff ? 0xfffd : character);
    }
}

// Each stack is as wide as the larger of its two amounts, so what only the base has shows too.
static struct box *place_boxes(const struct method_node *nodes, uint32_t count)
{
    struct box *boxes = g_new0(struct box, count);

    for (uint32_t id = count; id-- > 0;) {
        boxes[id].width += (double)MAX(0, MAX(nodes[id].self->now, nodes[id].self->base));
        if (id)
            boxes[nodes[id].parent].width += boxes[id].width;
    }
    for (uint32_t id = 1; id < count && boxes->width > 0; id++)
        boxes[id].width /= boxes->width;
    boxes->width = 1;
    for (uint32_t id = 0; id < count; id++) {
        double left = boxes[id].left;
        for (uint32_t child = nodes[id].first_child; child; child = nodes[child].next_sibling) {
            boxes[child].left = left;
            left += boxes[child].width;
        }
    }
    return boxes;
}

static void append_amounts(const struct graph *graph, const struct amounts *total)
{
    g_autofree char *now = amounts_format_now(total, graph->profile);
    g_autofree char *percent = amounts_format_percent(total, graph->nodes->total->now, 2);

    append_escaped(graph->svg, now);
    g_string_append_printf(graph->svg, " (%s%%)", percent);
    if (profile_is_comparison(graph->profile)) {
        g_autofree char *base = amounts_format_base(total, graph->profile);
        g_autofree char *change = amounts_format_change(total, graph->profile);
        g_autofree char *text = g_strdup_printf(", %s from %s in the base", change, base);
        append_escaped(graph->svg, text);
    }
}

// A line each for the name, the place if it has one, and the amounts.
static void append_title(const struct graph *graph, const struct method_node *node,
                         const char *name)
{
    append_escaped(g_string_append(graph->svg, "<title>"), name);
    if (node->function && *node->function->file) {
        g_autoptr(GString) place = g_string_new(NULL);
        table_append_place(place, node->function->file, function_line(node->function));
        append_escaped(g_string_append_c(graph->svg, '\n'), place->str);
    }
    g_string_append_c(graph->svg, '\n');
    append_amounts(graph, node->total);
    g_string_append(graph->svg, "</title>");
}

// From the last # or dot on; the empty end of a name that has none.
static const char *find_method(const char *name)
{
    const char *method = name + strlen(name);

    for (const char *at = name; (at = strpbrk(at, "#.")); at++)
        method = at;
    return method;
}

// A name that does not fit loses its modules first, then the start of its class, and last the end
// of its method. The script does the same.
static char *fit(const char *whole, size_t room)
{
    g_autofree char *name = text_printable(whole);
    const char *method = find_method(name);
    const char *modules_end = g_strrstr_len(name, method - name, "::");

    if (text_width(name) <= room)
        return g_steal_pointer(&name);

    g_autofree char *shorter =
        modules_end ? g_strconcat("…", modules_end + 2, NULL) : g_strdup(name);
    if (*method && text_width(method) < room)
        return text_keep_end(shorter, room);

    g_autofree char *last = g_strdup(*method ? method + 1 : shorter);
    if (text_width(last) <= room)
        return g_steal_pointer(&last);
    text_cut_to_width(last, room - 1);
    return g_strconcat(last, "…", NULL);
}

static void append_label(GString *svg, const char *name, const struct box *box, uint32_t top)
{
    const double room = (box->width * WIDTH - 2 * TEXT_INSET) / CHARACTER_WIDTH;

    if (room < FEWEST_CHARACTERS)
        return;

    g_autofree char *label = fit(name, (size_t)room);
    g_string_append_printf(svg, "<text x=\"%.4f%%\" y=\"%u\" dx=\"%d\">", 100 * box->left,
                           top + BASELINE, TEXT_INSET);
    append_escaped(svg, label);
    g_string_append(svg, "</text>");
}

// Returns the class that gives the colour.
static const char *choose_colour(const struct graph *graph, const struct method_node *node,
                                 double *opacity)
{
    const enum code_origin origin = node->function ? origin_of(node->function) : ORIGIN_NONE;
    const double now = (double)node->total->now;
    const double base = (double)node->total->base;

    if (!profile_is_comparison(graph->profile)) {
        // Shades tell neighbours apart.
        *opacity = node->function ? 1 - 0.08 * (g_str_hash(node->function->name) % 4) : 1;
        return legend[origin].key;
    }
    *opacity = 1;
    if (!amounts_have_changed(node->total, graph->profile, graph->noise_limit))
        return "same";
    *opacity = 0.15 + 0.85 * fmin(1, fabs(now - base) / fmax(fabs(now), fabs(base)));
    return now > base ? "grew" : "shrank";
}

static void append_frame(const struct graph *graph, uint32_t id)
{
    const struct method_node *node = &graph->nodes[id];
    const struct box *box = &graph->boxes[id];
    const char *name = node->function ? node->function->name : "all";
    const bool is_app = node->function && origin_of(node->function) == ORIGIN_APP;
    double opacity;

    g_string_append_printf(graph->svg, "<g class=\"%s\">", choose_colour(graph, node, &opacity));
    append_title(graph, node, name);
    g_string_append_printf(
        graph->svg,
        "<rect x=\"%.6f%%\" y=\"%u\" width=\"%.6f%%\" height=\"%d\" fill-opacity=\"%.2f\"%s/>",
        100 * box->left, node->depth * ROW_HEIGHT, 100 * box->width, ROW_HEIGHT - 1, opacity,
        is_app ? " data-app=\"\"" : "");
    append_label(graph->svg, name, box, node->depth * ROW_HEIGHT);
    g_string_append(graph->svg, "</g>\n");
}

static void append_key(GString *svg, const struct legend_entry *entry, int *left, unsigned baseline)
{
    const int side = 11;

    g_string_append_printf(svg,
                           "<g class=\"%s\"><rect x=\"%d\" y=\"%u\" width=\"%d\" height=\"%d\" "
                           "rx=\"2\"/><text x=\"%d\" y=\"%u\">%s</text></g>\n",
                           entry->key, *left, baseline - side + 1, side, side,
                           *left + side + TEXT_INSET, baseline, entry->title);
    *left += 3 * side + (int)(CHARACTER_WIDTH * (double)strlen(entry->title));
}

static void append_legend(GString *svg, const struct graph *graph, unsigned baseline)
{
    static const struct legend_entry changes[] = {
        {"grew", "Grew"}, {"shrank", "Shrank or gone"}, {"same", "Unchanged or noise"}};
    int left = MARGIN;

    g_string_append(svg, "<g id=\"legend\">\n");
    for (size_t i = 0; profile_is_comparison(graph->profile) && i < G_N_ELEMENTS(changes); i++)
        append_key(svg, &changes[i], &left, baseline);
    for (size_t i = 0; i < G_N_ELEMENTS(legend); i++) {
        if (graph->has_origin[i])
            append_key(svg, &legend[i], &left, baseline);
    }
    g_string_append(svg, "</g>\n");
}

static void append_note(GString *svg, const char *note, unsigned *baseline)
{
    *baseline += ROW_HEIGHT;
    g_string_append_printf(svg, "<text class=\"note\" x=\"%d\" y=\"%u\">", MARGIN, *baseline);
    append_escaped(svg, note);
    g_string_append(svg, "</text>\n");
}

static int largest_first(const void *left, const void *right, void *sizes)
{
    const gsize a = GPOINTER_TO_SIZE(g_hash_table_lookup(sizes, left));
    const gsize b = GPOINTER_TO_SIZE(g_hash_table_lookup(sizes, right));

    return a != b ? (a < b) - (a > b) : strcmp(left, right);
}

// A commit is known by its start.
static void append_value(GString *text, const char *value)
{
    const size_t digits = strspn(value, "0123456789abcdef");

    if (digits >= COMMIT_DIGITS)
        g_string_append_printf(text, "%.*s…%s", SHOWN_DIGITS, value, value + digits);
    else
        g_string_append(text, value);
}

// A new string with the label's values on one side of the profile, or "".
static char *list_values(const struct profile *profile, const char *key, bool of_base)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
    GString *text = g_string_new(NULL);
    guint count = 0;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const char *value = labels_find(row->labels, key);

        if (value && profile_row_is_base(row) == of_base)
            g_hash_table_insert(
                sizes, (void *)value,
                GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(sizes, value)) +
                                 (gsize)ABS(row->weight)));
    }

    g_autoptr(GList) values =
        g_list_sort_with_data(g_hash_table_get_keys(sizes), largest_first, sizes);
    for (const GList *value = values; value && count < MOST_NAMED; value = value->next) {
        g_string_append(text, count++ ? ", " : "");
        append_value(text, value->data);
    }
    if (g_hash_table_size(sizes) > count)
        g_string_append_printf(text, " and %u more", g_hash_table_size(sizes) - count);
    return g_string_free(text, FALSE);
}

// A new string: "shop, version b against a · cpu: 29.70 s in 2940 samples over 30.0 s".
static char *make_title(const struct profile *profile)
{
    g_autofree char *services = list_values(profile, "service", false);
    g_autofree char *versions = list_values(profile, "version", false);
    g_autofree char *base_versions = list_values(profile, "version", true);
    g_autofree char *amount = profile_describe(profile);
    GString *title = g_string_new(services);

    if (*versions)
        g_string_append_printf(title, "%sversion %s", *services ? ", " : "", versions);
    if (*versions && *base_versions && !g_str_equal(versions, base_versions))
        g_string_append_printf(title, " against %s", base_versions);
    g_string_append_printf(title, "%s%s", title->len ? " · " : "", amount);
    return g_string_free(title, FALSE);
}

// Returns its height.
static unsigned append_heading(GString *svg, const struct graph *graph)
{
    const GPtrArray *comments = profile_comments(graph->profile);
    g_autofree char *title = make_title(graph->profile);
    unsigned baseline = 2 * MARGIN;

    g_string_append_printf(svg, "<text id=\"heading\" x=\"%d\" y=\"%u\">", MARGIN, baseline);
    append_escaped(svg, title);
    g_string_append(svg, "</text>\n");
    if (profile_terms(graph->profile)->verdict)
        append_note(svg, profile_terms(graph->profile)->verdict, &baseline);
    for (guint i = 0; i < comments->len; i++)
        append_note(svg, comments->pdata[i], &baseline);
    baseline += 2 * MARGIN;
    append_legend(svg, graph, baseline);
    return baseline + MARGIN;
}

// The next node after `id` that is wide enough to be seen, or 0.
static uint32_t next_shown(const struct graph *graph, uint32_t id)
{
    id = method_tree_next(graph->nodes, id, true);
    while (id && graph->boxes[id].width * WIDTH < NARROWEST_FRAME)
        id = method_tree_next(graph->nodes, id, false);
    return id;
}

// The height and the legend come before the frames that decide them.
static bool survey_frames(struct graph *graph, struct sink *sink)
{
    uint64_t size = 0;

    for (uint32_t id = 0; (id = next_shown(graph, id));) {
        const struct function *method = graph->nodes[id].function;

        if (!text_limit_add(&size, FRAME_MARKUP_SIZE + strlen(method->name) + strlen(method->file),
                            sink))
            return false;
        graph->depth = MAX(graph->depth, graph->nodes[id].depth);
        graph->has_origin[origin_of(method)] |= !profile_is_comparison(graph->profile);
    }
    return true;
}

void flamegraph_write(const struct profile *profile,
                      G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    g_auto(method_tree_t) tree = method_tree_make(profile);
    g_autofree struct box *boxes = place_boxes(tree.nodes, tree.count);
    g_autoptr(GString) heading = g_string_new(NULL);
    GString *svg = sink->text;
    struct graph graph = {.profile = profile,
                          .nodes = tree.nodes,
                          .boxes = boxes,
                          .svg = svg,
                          .noise_limit = amounts_noise_limit(profile_function_count(profile))};

    if (!survey_frames(&graph, sink))
        return;

    const unsigned top = append_heading(heading, &graph);
    g_string_append_printf(svg,
                           "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                           "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
                           "<style><![CDATA[%s]]></style>\n"
                           "<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n"
                           "%s<g id=\"frames\" transform=\"translate(0 %u)\">\n",
                           WIDTH, top + (graph.depth + 1) * ROW_HEIGHT + MARGIN,
                           asset_text("svg/flamegraph.css"), heading->str, top);
    append_frame(&graph, 0);
    for (uint32_t id = 0; (id = next_shown(&graph, id)) && sink_drain(sink);)
        append_frame(&graph, id);
    g_string_append_printf(svg, "</g>\n<script><![CDATA[%s]]></script>\n</svg>\n",
                           asset_text("svg/flamegraph.js"));
}
