#include "sampler/faults/touched_pages.h"

#include <math.h>
#include <unistd.h>

#include "process/residence.h"
#include "sampler/faults/turnover.h"

#define TYPE (&profile_types[PROFILE_RSS])

// A C method, and the line that called it.
#define LINE_FRAMES 2
// A page is looked at again once its age has grown by this part, so old ones cost next to nothing.
#define RECHECK_PARTS 4
// Growth that no fault explains must exceed so many standard errors, and what the kernel's own
// counts may be off by.
#define UNEXPLAINED_ERRORS 4
#define UNEXPLAINED_SLACK  (2 << 20)
#define MAX_MOVED_RANGES   256
#define NOTABLE_BYTES      (1 << 20)

#define WORKING_SET                                                                                \
    "memory of lines that keep giving theirs back is left out, unless it has outlasted the rest"

struct touched {
    struct gain gain;
    uint64_t line;
    uint64_t address;
    uint32_t extent;  // the pages from there that are looked at
    uint32_t present; // of those
    enum fault_kind kind;
    bool was_moved;
    int64_t checked_ns;
    // A process that exits or moves a block also loses pages, so the next check has the last word.
    bool is_missing;
};

struct moved_range {
    uint64_t start;
    uint64_t end;
};

struct touched_pages {
    pid_t pid;
    const struct frame *not_observed;
    GHashTable *by_address; // of struct touched
    GArray *moved;          // the ranges that moved samples lie in
    GArray *unexplained;    // of struct gain, oldest first
    struct growth growth;
    struct turnover turnover;
    bool is_alone; // no fork shares its memory, so a fault that adds no page copies none either
    bool are_missing_gone; // the last check was a window's, which has no next to wait for
    int64_t checked_ns;
    int64_t resident_bytes;
    double earlier_bytes; // the part of that which is no sample's
};

static void touched_free(void *item)
{
    struct touched *touched = item;

    gain_clear(&touched->gain);
    g_free(touched);
}

struct touched_pages *touched_pages_new(pid_t pid, const struct frame *not_observed)
{
    struct touched_pages *pages = g_new0(struct touched_pages, 1);

    pages->pid = pid;
    pages->not_observed = not_observed;
    pages->by_address = g_hash_table_new_full(NULL, NULL, NULL, touched_free);
    pages->moved = g_array_new(FALSE, FALSE, sizeof(struct moved_range));
    pages->unexplained = g_array_new(FALSE, FALSE, sizeof(struct gain));
    g_array_set_clear_func(pages->unexplained, (GDestroyNotify)gain_clear);
    return pages;
}

void touched_pages_free(struct touched_pages *pages)
{
    g_hash_table_unref(pages->by_address);
    g_array_unref(pages->moved);
    g_array_unref(pages->unexplained);
    growth_clear(&pages->growth);
    turnover_clear(&pages->turnover);
    g_free(pages);
}

// A new array, which borrows.
static GPtrArray *list_all(const struct touched_pages *pages)
{
    GPtrArray *all = g_ptr_array_sized_new(g_hash_table_size(pages->by_address));
    GHashTableIter each;
    void *touched;

    g_hash_table_iter_init(&each, pages->by_address);
    while (g_hash_table_iter_next(&each, NULL, &touched))
        g_ptr_array_add(all, touched);
    return all;
}

static double bytes_of(const struct touched *touched)
{
    return touched->gain.bytes * touched->gain.scale;
}

static void drop(struct touched_pages *pages, const struct touched *touched)
{
    g_hash_table_remove(pages->by_address, GSIZE_TO_POINTER(touched->address));
}

static void release(struct touched_pages *pages, const struct touched *touched, int64_t now_ns)
{
    const int64_t gone_ns = touched->is_missing ? touched->checked_ns : now_ns;

    if (touched->kind != FAULT_COPY)
        turnover_note_release(&pages->turnover, touched->line, bytes_of(touched),
                              gone_ns - touched->gain.time_ns);
    growth_release(&pages->growth, &touched->gain);
    drop(pages, touched);
}

static void put(struct touched_pages *pages, struct touched *touched, int64_t now_ns)
{
    const struct touched *earlier =
        g_hash_table_lookup(pages->by_address, GSIZE_TO_POINTER(touched->address));

    if (earlier)
        release(pages, earlier, now_ns);
    g_hash_table_insert(pages->by_address, GSIZE_TO_POINTER(touched->address), touched);
}

static void thin(struct touched_pages *pages)
{
    double least = FAULT_SAMPLE_PAGES * (double)getpagesize();

    while (g_hash_table_size(pages->by_address) > GROWTH_MAX_GAINS * 3 / 4) {
        g_autoptr(GPtrArray) all = list_all(pages);

        least *= M_SQRT2;
        for (guint i = 0; i < all->len; i++) {
            struct touched *touched = all->pdata[i];

            if (!gain_survives_thinning(&touched->gain, touched->gain.bytes, least))
                drop(pages, touched);
        }
    }
}

// A moved sample lies on a page that is not drawn, so no later fault would replace it. But a fault
// anywhere among the moved pages shows that their block has gone.
static void release_moved_around(struct touched_pages *pages, uint64_t address, int64_t now_ns)
{
    for (guint i = pages->moved->len; i-- > 0;) {
        const struct moved_range range = g_array_index(pages->moved, struct moved_range, i);

        if (address < range.start || address > range.end)
            continue;
        g_autoptr(GPtrArray) all = list_all(pages);
        for (guint j = 0; j < all->len; j++) {
            const struct touched *touched = all->pdata[j];

            if (touched->was_moved && touched->address >= range.start &&
                touched->address <= range.end)
                release(pages, touched, now_ns);
        }
        g_array_remove_index(pages->moved, i);
    }
}

void touched_pages_add(struct touched_pages *pages, const struct raw_fault *fault,
                       struct held *held, int64_t time_ns)
{
    static const char *const causes[] = {
        [FAULT_NEW] = "new", [FAULT_COPY] = "copy", [FAULT_FILE] = "file"};
    const uint64_t weight = MAX(fault->pages, FAULT_SAMPLE_PAGES);
    const bool is_block = fault->kind == FAULT_NEW && fault->pages >= FAULT_SAMPLE_PAGES;

    // A page that the process gained is not gained again when it parts from a fork's.
    if (fault->kind == FAULT_COPY &&
        g_hash_table_contains(pages->by_address, GSIZE_TO_POINTER(fault->address))) {
        held_free(held);
        return;
    }
    if (fault->kind != FAULT_COPY)
        release_moved_around(pages, fault->address, time_ns);
    held_set_label(held, "cause", causes[fault->kind]);

    struct touched *touched = g_new(struct touched, 1);
    *touched = (struct touched){
        .gain = gain_make(held, time_ns, (double)weight / (double)fault->pages,
                          (double)weight * getpagesize()),
        .line = held_hash_frames(held, LINE_FRAMES),
        .address = fault->address,
        .extent = is_block ? (uint32_t)MIN(fault->pages, RESIDENCE_MAX_PAGES) : 1,
        .kind = fault->kind,
        .checked_ns = time_ns,
    };
    touched->present = touched->extent;
    put(pages, touched, time_ns);
    if (g_hash_table_size(pages->by_address) > GROWTH_MAX_GAINS)
        thin(pages);
}

void touched_pages_move(struct touched_pages *pages, const struct raw_fault *move)
{
    const uint64_t size = move->pages * (uint64_t)getpagesize();
    g_autoptr(GPtrArray) all = list_all(pages);
    g_autoptr(GPtrArray) moving = g_ptr_array_new();
    struct moved_range range = {UINT64_MAX, 0};

    for (guint i = pages->moved->len; i-- > 0;) {
        if (g_array_index(pages->moved, struct moved_range, i).start - move->address < size)
            g_array_remove_index(pages->moved, i);
    }
    for (guint i = 0; i < all->len; i++) {
        struct touched *touched = all->pdata[i];

        if (touched->address - move->address < size) {
            g_hash_table_steal(pages->by_address, GSIZE_TO_POINTER(touched->address));
            g_ptr_array_add(moving, touched);
        }
    }
    for (guint i = 0; i < moving->len; i++) {
        struct touched *touched = moving->pdata[i];

        touched->address += move->moved_to - move->address;
        touched->was_moved = true;
        touched->is_missing = false;
        range = (struct moved_range){MIN(range.start, touched->address),
                                     MAX(range.end, touched->address)};
        put(pages, touched, clock_now_ns());
    }
    if (moving->len > 0)
        g_array_append_val(pages->moved, range);
    if (pages->moved->len > MAX_MOVED_RANGES)
        g_array_remove_index(pages->moved, 0);
}

// The page before the interpreter's variables is written only as it is loaded, so forks share it
// for good.
static void check_if_alone(struct touched_pages *pages, const struct residence *residence,
                           const struct target *target)
{
    struct resident_pages found;

    if (residence_count(residence, target->ruby.vm->data.start - (uint64_t)getpagesize(), 1,
                        &found))
        pages->is_alone = found.private > 0;
}

static void check_page(struct touched *touched, const struct residence *residence, int64_t now_ns)
{
    struct resident_pages found;

    if (!residence_count(residence, touched->address, touched->extent, &found))
        return;
    // The kernel could not tell what a fault did that slept, as one that reads a file does.
    if (touched->kind == FAULT_NEW && found.of_files && touched->gain.held &&
        touched->checked_ns == touched->gain.time_ns) {
        touched->kind = FAULT_FILE;
        held_set_label(touched->gain.held, "cause", "file");
    }
    const uint32_t present = touched->kind == FAULT_COPY ? found.private : found.present;

    touched->checked_ns = now_ns;
    touched->is_missing = present == 0;
    if (present > 0 && present < touched->present) {
        touched->gain.bytes *= (double)present / touched->present;
        touched->present = present;
    }
}

static void add_unexplained(struct touched_pages *pages, const struct page_check *check,
                            double bytes)
{
    const struct sample sample = {.pid = (uint32_t)pages->pid,
                                  .labels = check->process,
                                  .depth = 1,
                                  .frames = &pages->not_observed};
    // Each window opens with a check, so all of the time since the last one lies within it.
    struct gain gain = gain_make(held_new(&sample, NULL), pages->checked_ns, 0, bytes);

    gain.is_exact = true;
    if (pages->unexplained->len == GROWTH_MAX_GAINS) {
        pages->earlier_bytes += g_array_index(pages->unexplained, struct gain, 0).bytes;
        g_array_remove_index(pages->unexplained, 0);
    }
    g_array_append_val(pages->unexplained, gain);
}

static void take_back_unexplained(struct touched_pages *pages, double bytes)
{
    while (bytes > 0 && pages->unexplained->len > 0) {
        struct gain *last =
            &g_array_index(pages->unexplained, struct gain, pages->unexplained->len - 1);
        const double part = MIN(bytes, last->bytes);
        struct gain gone = *last;

        gone.reported_bytes = MIN(last->reported_bytes, part);
        growth_release(&pages->growth, &gone);
        last->reported_bytes -= gone.reported_bytes;
        last->bytes -= part;
        bytes -= part;
        if (last->bytes <= 0)
            g_array_set_size(pages->unexplained, pages->unexplained->len - 1);
    }
}

// MAP_POPULATE, mlock() and khugepaged make pages resident without a fault.
static void account_for_rest(struct touched_pages *pages, const struct page_check *check,
                             int64_t resident_bytes)
{
    g_autoptr(GPtrArray) all = list_all(pages);
    double rest = (double)resident_bytes - pages->earlier_bytes;
    double variance = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct touched *touched = all->pdata[i];
        const bool is_certain = touched->extent > 1 && touched->gain.scale == 1;

        if (touched->kind == FAULT_COPY)
            continue;
        rest -= touched->is_missing ? 0 : bytes_of(touched);
        variance += is_certain ? 0 : bytes_of(touched) * bytes_of(touched);
    }
    for (guint i = 0; i < pages->unexplained->len; i++)
        rest -= g_array_index(pages->unexplained, struct gain, i).bytes;

    const double tolerance = UNEXPLAINED_ERRORS * sqrt(variance) + UNEXPLAINED_SLACK;
    if (!pages->checked_ns)
        pages->earlier_bytes = rest;
    else if (rest > tolerance)
        add_unexplained(pages, check, rest);
    else if (rest < 0)
        take_back_unexplained(pages, -rest);
}

void touched_pages_check(struct touched_pages *pages, const struct page_check *check)
{
    const bool has_shrunk = check->resident_bytes < pages->resident_bytes - UNEXPLAINED_SLACK;
    g_auto(residence_t) residence = residence_open(&check->target->ruby.memory);
    g_autoptr(GPtrArray) all = list_all(pages);

    if (check->resident_bytes < 0 || !ruby_vm_is_running(&check->target->ruby))
        return;
    check_if_alone(pages, &residence, check->target);
    for (guint i = 0; i < all->len; i++) {
        struct touched *touched = all->pdata[i];
        const bool was_missing = touched->is_missing;
        const bool is_due = (check->now_ns - touched->checked_ns) * RECHECK_PARTS >=
                            touched->checked_ns - touched->gain.time_ns;

        if (!was_missing && (is_due || has_shrunk || check->is_final))
            check_page(touched, &residence, check->now_ns);
        if (was_missing || (touched->kind == FAULT_COPY && pages->is_alone))
            release(pages, touched, check->now_ns);
    }
    // Faults after the first reading are not known yet, and releases before the second may be.
    const int64_t resident_bytes = MIN(check->resident_bytes, residence_size(pages->pid));
    if (resident_bytes < 0)
        return;
    account_for_rest(pages, check, resident_bytes);
    pages->resident_bytes = resident_bytes;
    pages->checked_ns = check->now_ns;
    pages->are_missing_gone = check->is_final;
}

static bool is_gone(const struct touched_pages *pages, const struct touched *touched)
{
    return (touched->is_missing && pages->are_missing_gone) ||
           (touched->kind == FAULT_COPY && (pages->is_alone || touched->is_missing));
}

// Returns those that are resident, in a new array that borrows.
static GPtrArray *tally(struct touched_pages *pages, int64_t now_ns)
{
    GPtrArray *all = list_all(pages);

    for (guint i = all->len; i-- > 0;) {
        if (is_gone(pages, all->pdata[i]))
            release(pages, g_ptr_array_remove_index_fast(all, i), now_ns);
    }
    turnover_begin_tally(&pages->turnover);
    for (guint i = 0; i < all->len; i++) {
        const struct touched *touched = all->pdata[i];

        turnover_tally(&pages->turnover, touched->line, bytes_of(touched),
                       touched->checked_ns - touched->gain.time_ns);
    }
    return all;
}

// Its age goes only as far as it was seen to be resident.
static double lasting_share(const struct touched_pages *pages, const struct touched *touched)
{
    return turnover_lasting_share(&pages->turnover, touched->line,
                                  touched->checked_ns - touched->gain.time_ns);
}

void touched_pages_report(struct touched_pages *pages, const GPtrArray *subscriptions,
                          int64_t now_ns)
{
    g_autoptr(GPtrArray) histories = growth_subscribers(subscriptions, TYPE, false);
    if (histories->len == 0)
        return;

    g_autoptr(GPtrArray) windows = growth_subscribers(subscriptions, TYPE, true);
    g_autoptr(GPtrArray) all = tally(pages, now_ns);
    for (guint i = 0; i < all->len; i++) {
        struct touched *touched = all->pdata[i];

        if (!touched->is_missing && gain_is_ripe(&touched->gain, now_ns) &&
            lasting_share(pages, touched) == 1)
            growth_report(&pages->growth, &touched->gain, 1, histories, TYPE, now_ns);
        gain_shrink(&touched->gain, windows);
    }
    for (guint i = 0; i < pages->unexplained->len; i++) {
        struct gain *gain = &g_array_index(pages->unexplained, struct gain, i);

        if (gain_is_ripe(gain, now_ns))
            growth_report(&pages->growth, gain, 1, histories, TYPE, now_ns);
    }
}

void touched_pages_deliver(struct touched_pages *pages, const GPtrArray *windows,
                           const struct labels *process, int64_t now_ns)
{
    g_autoptr(GPtrArray) all = tally(pages, now_ns);
    double left_out = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct touched *touched = all->pdata[i];
        const double share = lasting_share(pages, touched);

        gain_deliver(&touched->gain, share, windows, TYPE);
        left_out += (1 - share) * bytes_of(touched);
    }
    for (guint i = 0; i < pages->unexplained->len; i++)
        gain_deliver(&g_array_index(pages->unexplained, struct gain, i), 1, windows, TYPE);
    if (left_out >= NOTABLE_BYTES)
        subscriptions_note(windows, TYPE, process, WORKING_SET);
}
