// Which methods have been seen to run. One thread at a time may use it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// Of two accounts of one method, the greater holds.
enum run_sign {
    SIGN_NONE,    // no call was seen
    SIGN_UNKNOWN, // none was, but a call may have left no sign
    SIGN_RAN,
};

// Times are Unix seconds.
struct covered_method {
    const char *name; // valid UTF-8, like `file`
    const char *file;
    int32_t line;
    enum run_sign sign;
    int64_t since;   // when the first process that had it began
    int64_t defined; // when it was last found in one
    bool is_gone;    // its file has been loaded since, without it
};

typedef struct coverage {
    GHashTable *groups; // of arrays of the methods with one name in files of one name
    uint32_t count;
    uint32_t limit; // further methods are left out
    bool is_full;
    int64_t since; // 0 until something is added
    int64_t until;
    // The time of its processes up to their last readings, and after those, in seconds.
    int64_t read_seconds;
    int64_t unread_seconds;
    GPtrArray *notes;
} coverage_t;

enum coverage_kinship {
    KIN_MAYBE, // files are one only if their paths differ in no more than a release
    KIN_SAME_APP,
    KIN_NEW_READING, // of one process of the same app, so what that lacks may be gone
};

struct coverage *coverage_new(uint32_t limit);
void coverage_free(struct coverage *coverage);

// It copies the texts. One with the same name and place is joined.
void coverage_add(struct coverage *coverage, const struct covered_method *method);
// Each is kept once.
void coverage_add_note(struct coverage *coverage, const char *format, ...) G_GNUC_PRINTF(2, 3);
// A method stays the same one when its line or its directory changes. Notes are not taken. Returns
// whether more than times changed.
bool coverage_join(struct coverage *coverage, const struct coverage *other,
                   enum coverage_kinship kinship);
// For a method that a sample was in. `method` is added if it is new, unless it is only known by one
// of its blocks, whose line that is. Returns whether this is news.
bool coverage_mark_sampled(struct coverage *coverage, const struct covered_method *method,
                           bool is_block);
// Those that ran stay, since a yearly job may load their files again without calling them.
void coverage_forget_unran_before(struct coverage *coverage, int64_t defined);

// An array of the methods, which it borrows, by file and line.
GPtrArray *coverage_list(const struct coverage *coverage, bool has_gone);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(coverage_t, coverage_free)
