#include "profile/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "profile/fairness.h"
#include "profile/idle.h"
#include "profile/origin.h"

enum mark {
    MARK_KNOWN = 1,
    MARK_IN_FOCUS = 2, // of a stack: one of its frames is
    MARK_GEM = 4,
    MARK_STAYS = 8,    // whoever called it
    MARK_HIDDEN = 16,  // of a stack: its leaf is
    MARK_LOADING = 32, // of a stack: it is inside a `require`
};

struct viewing {
    const struct view *view;
    const struct profile *profile;
    const uint8_t *marks; // by stack
    const bool *is_idle;  // by row; may be NULL
    const struct frame *only_gems;
    double factor;
    bool shows_noise;
    bool hides_boot;
    // What rounding has left of the base's scaled amounts so far:
    double count_left;
    double weight_left;
    int64_t idle_weight;
    int64_t unfocused_weight;
    int64_t boot_weights[2]; // its own and its base's
};

static bool hides_idle(const struct view *view, const struct profile_type *type, bool is_for_people)
{
    return is_for_people && type->kind == PROFILE_WALL && !view->shows_idle;
}

bool view_may_change(const struct view *view, const struct profile_type *type, bool is_comparison,
                     bool is_for_people)
{
    return *view->focus || view->hides_gems || is_comparison || view->per ||
           hides_idle(view, type, is_for_people);
}

static bool is_found(const GRegex *focus, const char *text, GError **error)
{
    g_autoptr(GError) cause = NULL;
    const bool is_match = g_regex_match_full(focus, text, -1, 0, 0, NULL, &cause);

    if (cause && !*error)
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                    "the focus takes too long to match; write it without nested repeats");
    return is_match;
}

static guint marks_of(const struct function *function, const GRegex *focus, GError **error)
{
    const enum code_origin origin = origin_of(function);
    const bool stays = origin == ORIGIN_APP || origin == ORIGIN_GC ||
                       g_str_equal(function->name, FRAME_GVL_WAIT) ||
                       g_str_equal(function->name, FRAME_CPU_WAIT);
    const bool is_in_focus =
        !focus || is_found(focus, function->name, error) || is_found(focus, function->file, error);

    return MARK_KNOWN | (is_in_focus ? MARK_IN_FOCUS : 0) | (stays ? MARK_STAYS : 0) |
           (strstr(function->name, "Kernel#require") ? MARK_LOADING : 0) |
           (origin == ORIGIN_GEM || origin_is_launcher(function) ? MARK_GEM : 0);
}

// A gem is hidden with the parts of Ruby that it calls.
static uint8_t *mark_stacks(const struct view *view, const struct stack_tree *stacks,
                            GError **error)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GRegex) focus = *view->focus ? view_compile_focus(view, &failure) : NULL;
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
    g_autofree uint8_t *marks = g_new0(uint8_t, stack_tree_size(stacks));

    for (uint32_t id = 1; id < stack_tree_size(stacks) && !failure; id++) {
        const struct function *function = nodes[id].frame->function;
        const uint8_t caller = marks[nodes[id].parent];
        guint own = GPOINTER_TO_UINT(g_hash_table_lookup(by_function, function));

        if (!own) {
            own = marks_of(function, focus, &failure);
            g_hash_table_insert(by_function, (void *)function, GUINT_TO_POINTER(own));
        }

        const bool is_hidden = own & MARK_GEM || (caller & MARK_HIDDEN && !(own & MARK_STAYS));
        marks[id] = (uint8_t)(((own | caller) & (MARK_IN_FOCUS | MARK_LOADING)) |
                              (is_hidden ? MARK_HIDDEN : 0));
    }
    if (!failure)
        return g_steal_pointer(&marks);
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

static void hide_gems(const struct viewing *viewing, uint32_t stack, GPtrArray *frames)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(viewing->profile));

    g_ptr_array_set_size(frames, 0);
    for (uint32_t id = stack; id != STACK_EMPTY; id = nodes[id].parent) {
        if (!(viewing->marks[id] & MARK_HIDDEN))
            g_ptr_array_add(frames, (void *)nodes[id].frame);
    }
    if (!frames->len)
        g_ptr_array_add(frames, (void *)viewing->only_gems);
}

// Rounding each row by itself would lose every one that has a single sample.
static int64_t scale(int64_t amount, double factor, double *left)
{
    const double exact = (double)amount * factor + *left;
    const int64_t rounded = llround(exact);

    *left = exact - (double)rounded;
    return rounded;
}

// Another profiler's samples count too, but not its objects or its bytes. Events that are all
// counted still fall into a window by chance, and its ends cut through requests.
static bool is_left_to_chance(const struct profile_type *type, const struct comparison_terms *terms)
{
    return type->is_periodic || g_str_equal(type->count.name, "samples") ||
           (terms->is_rate && !type->is_reading);
}

// Timers take samples too, though one profile alone is not called an estimate for that.
static void count_as_estimate(struct sample *sample)
{
    if (sample->is_estimate)
        return;
    sample->is_estimate = true;
    sample->observations = (uint32_t)MIN(llabs(sample->count), UINT32_MAX);
}

static bool is_idle(const struct viewing *viewing, const struct profile_row *row)
{
    return viewing->is_idle &&
           viewing
               ->is_idle[(const struct row_entry *)row - profile_rows(viewing->profile)->entries];
}

static bool change_sample(struct sample *sample, const struct profile_row *row, GPtrArray *frames,
                          void *data)
{
    struct viewing *viewing = data;
    const bool is_base = profile_row_is_base(row);

    if (is_idle(viewing, row) || !(viewing->marks[row->stack] & MARK_IN_FOCUS)) {
        *(is_idle(viewing, row) ? &viewing->idle_weight : &viewing->unfocused_weight) +=
            is_base ? 0 : sample->weight;
        return false;
    }
    if (viewing->hides_boot && viewing->marks[row->stack] & MARK_LOADING &&
        !labels_find(row->labels, "endpoint")) {
        viewing->boot_weights[is_base] += llabs(sample->weight);
        return false;
    }
    if (viewing->view->hides_gems)
        hide_gems(viewing, row->stack, frames);
    if (viewing->shows_noise)
        count_as_estimate(sample);
    if (is_base && viewing->factor != 1) {
        sample->count = scale(sample->count, viewing->factor, &viewing->count_left);
        sample->weight = scale(sample->weight, viewing->factor, &viewing->weight_left);
    }
    return true;
}

static bool choose_terms(const struct viewing *viewing, struct comparison_terms *terms,
                         GError **error)
{
    const struct profile *profile = viewing->profile;
    struct amounts whole = {0};

    if (!profile_is_comparison(profile)) {
        *terms = *profile_terms(profile);
        if (viewing->view->per)
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "`per` is the unit of a comparison, and there is no base");
        return !viewing->view->per;
    }
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        if (!is_idle(viewing, profile_row(profile, i)))
            amounts_add_row(&whole, profile_row(profile, i));
    }
    return fairness_choose(profile, viewing->view->per, &whole, terms, error);
}

// The base's go with its amounts, so that a file of the result compares alike when it is read.
static void copy_extents(const struct profile *profile, double factor, struct profile *shown)
{
    for (enum extent extent = 0; extent < EXTENT_COUNT; extent++) {
        const double base = factor * (double)profile_extent(profile, extent, true);

        profile_add_extent(shown, extent, profile_extent(profile, extent, false), false);
        profile_add_extent(shown, extent, base < 0x1p62 ? llround(base) : 0, true);
    }
}

static void say_what_went(const struct viewing *viewing, struct profile *shown)
{
    const struct profile_type *type = profile_header(shown)->type;
    g_autofree char *idle = profile_type_amount(type, viewing->idle_weight);
    g_autofree char *unfocused = profile_type_amount(type, viewing->unfocused_weight);

    if (viewing->is_idle)
        profile_add_comment(shown,
                            "%s of threads that only waited for work is left out; --idle or "
                            "idle=1 shows it",
                            idle);
    if (viewing->boot_weights[0] || viewing->boot_weights[1]) {
        g_autofree char *own = profile_type_amount(type, viewing->boot_weights[0]);
        g_autofree char *base = profile_type_amount(type, viewing->boot_weights[1]);

        profile_add_comment(shown,
                            "booting is no request's cost, and is left out: %s, and %s in the base",
                            own, base);
    }
    if (*viewing->view->focus)
        profile_add_comment(shown, "%s passes through a frame that matches /%s/; %s is left out",
                            profile_row_count(shown) ? "only what" : "nothing",
                            viewing->view->focus, unfocused);
}

static void settle_terms(const struct profile *profile, struct comparison_terms terms,
                         bool is_for_people, struct profile *shown)
{
    profile_set_terms(shown, &terms);
    if (!is_for_people) {
        if (terms.factor != 1)
            profile_add_comment(shown, "compared %s: the base's amounts are multiplied by %.4g",
                                terms.unit, terms.factor);
        return;
    }

    g_autofree char *title = profile_describe(profile);
    g_autofree char *verdict = fairness_verdict(shown);
    terms.title = title;
    terms.verdict = verdict;
    profile_set_terms(shown, &terms);
}

struct profile *view_apply(const struct view *view, const struct profile *profile,
                           bool is_for_people, GError **error)
{
    const struct profile_header *header = profile_header(profile);
    g_autofree uint8_t *marks = mark_stacks(view, profile_stacks(profile), error);
    g_autofree bool *idle =
        hides_idle(view, header->type, is_for_people) ? idle_find_rows(profile) : NULL;
    struct viewing viewing = {.view = view, .profile = profile, .marks = marks, .is_idle = idle};
    struct comparison_terms terms;

    if (!marks || !choose_terms(&viewing, &terms, error))
        return NULL;
    viewing.factor = terms.factor;
    // A deploy's range holds its boot, and its base's mostly does not.
    viewing.hides_boot =
        g_strcmp0(terms.unit, FAIRNESS_PER_REQUEST) == 0 && header->type->kind != PROFILE_REQUIRE;
    viewing.shows_noise = profile_is_comparison(profile) && !profile_lacks_counts(profile) &&
                          is_left_to_chance(header->type, &terms) &&
                          (is_for_people || terms.factor != 1);
    viewing.only_gems = frame_get_marker(FRAME_ONLY_GEMS);

    struct profile *shown = profile_new(header);
    profile_copy_changed(profile, change_sample, &viewing, shown);
    frame_unref(viewing.only_gems);
    if (profile_lacks_counts(profile))
        profile_mark_lacking_counts(shown);
    copy_extents(profile, terms.factor, shown);
    say_what_went(&viewing, shown);
    if (profile_is_comparison(profile))
        settle_terms(profile, terms, is_for_people, shown);
    return shown;
}
