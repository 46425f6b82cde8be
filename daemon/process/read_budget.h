// The time that one thread may spend on reading targets, shared out among them.
//
// The budget is half of that thread's time, after a burst. While it lasts, anyone may draw on it.
// Once it is spent, only those go on that have had less than an equal share. A process and its
// forks have one account between them, so forking buys nothing.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Each stalled read keeps a thread or a worker, and a slot (process/stalls.h). Once so many of an
// account's processes are stalled, all of them count as stalled, until one of those reads returns.
#define READ_ACCOUNT_MAX_STALLS 4

// Starts zeroed.
struct read_budget {
    int64_t paid_ns;             // when the time that was spent will have been earned
    int64_t second;              // of the clock, in which
    uint32_t spenders[2];        // so many accounts were charged; and in the one before
    struct read_account *latest; // whose work is under way
    int64_t behind_until_ns;     // the owner sets this while its thread cannot keep up
    // The thread's, at the last long piece of work:
    int64_t cpu_ns;
    long preemptions;
};

struct read_account;

// Reference-counted.
struct read_account *read_account_new(struct read_budget *budget);
struct read_account *read_account_ref(struct read_account *account);
void read_account_unref(struct read_account *account);

bool read_account_admits(const struct read_account *account, int64_t now_ns);
void read_account_charge(struct read_account *account, int64_t cost_ns, int64_t now_ns);

// A read of `pid`, one of the account's processes, has been given up on.
void read_account_note_stall(struct read_account *account, pid_t pid);
bool read_account_is_stalled(const struct read_account *account);

// A piece of work that is charged by the clock. Pieces may nest, and are charged once. Without an
// account, all is admitted.
struct read_work {
    struct read_account *account;
    struct read_account *outer; // of the piece around it
    int64_t began_ns;
    int64_t spent_before_ns;
};

// False, with errno set, if the account is stalled (ETIMEDOUT) or not admitted (EDQUOT). Then there
// is nothing to end.
bool read_work_begin(struct read_work *work, struct read_account *account);
void read_work_end(const struct read_work *work);

// Charges the work that the thread was in when it was given up on (process/stalls.h).
void read_budget_charge_stall(struct read_budget *budget, int64_t cost_ns);
