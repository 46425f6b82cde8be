#include "process/read_budget.h"

#include <errno.h>
#include <sys/resource.h>

#include <glib.h>

#include "base/clock.h"
#include "process/shortage.h"
#include "process/stalls.h"

#define PARTS    2 // of the thread's time, of which reading gets one
#define BURST_NS (500 * NS_PER_MS)
// What an account may spend ahead of its share.
#define RESERVE_NS (20 * NS_PER_MS)
// Work takes longer than this only if the daemon was stopped.
#define MAX_COST_NS  NS_PER_SECOND
#define LONG_WORK_NS (NS_PER_MS / 2)
#define MAX_DEBT_NS  (10 * NS_PER_SECOND)

struct read_account {
    struct read_budget *budget;
    int64_t paid_ns;
    int64_t spent_ns; // by the clock
    int64_t second;   // in which it was last charged
    // These may have exited since, which does not end a read. 0 where there is none.
    pid_t stalled[READ_ACCOUNT_MAX_STALLS];
};

struct read_account *read_account_new(struct read_budget *budget)
{
    struct read_account *account = g_rc_box_new0(struct read_account);

    account->budget = budget;
    account->second = -1;
    return account;
}

struct read_account *read_account_ref(struct read_account *account)
{
    return g_rc_box_acquire(account);
}

static void clear_account(void *data)
{
    const struct read_account *account = data;

    if (account->budget->latest == account)
        account->budget->latest = NULL;
}

void read_account_unref(struct read_account *account)
{
    if (account)
        g_rc_box_release_full(account, clear_account);
}

static int64_t parts_of_each(const struct read_budget *budget)
{
    return PARTS * (int64_t)MAX(MAX(budget->spenders[0], budget->spenders[1]), 1);
}

bool read_account_admits(const struct read_account *account, int64_t now_ns)
{
    const struct read_budget *budget = account->budget;

    return budget->paid_ns - now_ns <= PARTS * BURST_NS ||
           account->paid_ns - now_ns <= MIN(parts_of_each(budget) * RESERVE_NS, MAX_DEBT_NS / 2);
}

static void count_spender(struct read_account *account, int64_t second)
{
    struct read_budget *budget = account->budget;

    if (budget->second != second) {
        budget->spenders[1] = budget->second + 1 == second ? budget->spenders[0] : 0;
        budget->spenders[0] = 0;
        budget->second = second;
    }
    budget->spenders[0] += account->second != second;
    account->second = second;
}

static int64_t later(int64_t paid_ns, int64_t more_ns, int64_t now_ns)
{
    return MIN(MAX(paid_ns, now_ns) + more_ns, now_ns + MAX_DEBT_NS);
}

void read_account_charge(struct read_account *account, int64_t cost_ns, int64_t now_ns)
{
    struct read_budget *budget = account->budget;

    cost_ns = MIN(cost_ns, MAX_COST_NS);
    count_spender(account, now_ns / NS_PER_SECOND);
    budget->paid_ns = later(budget->paid_ns, PARTS * cost_ns, now_ns);
    account->paid_ns = later(account->paid_ns, parts_of_each(budget) * cost_ns, now_ns);
}

static bool is_still_stalled(pid_t pid)
{
    return pid && stall_holds(stall_subject_of_process(pid));
}

void read_account_note_stall(struct read_account *account, pid_t pid)
{
    pid_t *place = NULL;

    for (size_t i = 0; i < READ_ACCOUNT_MAX_STALLS; i++) {
        if (account->stalled[i] == pid)
            return;
        if (!is_still_stalled(account->stalled[i]))
            account->stalled[i] = 0;
        if (!place && !account->stalled[i])
            place = &account->stalled[i];
    }
    if (place && is_still_stalled(pid))
        *place = pid;
}

// From the last place, which is nearly always free.
bool read_account_is_stalled(const struct read_account *account)
{
    for (size_t i = READ_ACCOUNT_MAX_STALLS; i-- > 0;) {
        if (!is_still_stalled(account->stalled[i]))
            return false;
    }
    return true;
}

bool read_work_begin(struct read_work *work, struct read_account *account)
{
    *work = (struct read_work){.account = account};
    if (!account)
        return true;
    work->began_ns = clock_now_ns();
    work->spent_before_ns = account->spent_ns;

    const bool is_stalled = read_account_is_stalled(account);
    if (!is_stalled && read_account_admits(account, work->began_ns)) {
        work->outer = account->budget->latest;
        account->budget->latest = account;
        return true;
    }
    errno = is_stalled ? ETIMEDOUT : EDQUOT;
    shortage_note(errno);
    return false;
}

// Time spent waiting for a CPU is not the target's doing, and counts only once samples pile up.
// Finding out takes system calls, so it is done only for work that took long.
static int64_t cost_of(struct read_budget *budget, int64_t elapsed_ns, int64_t now_ns)
{
    struct rusage usage;

    if (elapsed_ns < LONG_WORK_NS || now_ns < budget->behind_until_ns ||
        getrusage(RUSAGE_THREAD, &usage) != 0)
        return elapsed_ns;

    const int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    const int64_t cost_ns = usage.ru_nivcsw == budget->preemptions
                                ? elapsed_ns
                                : CLAMP(cpu_ns - budget->cpu_ns, 0, elapsed_ns);
    budget->preemptions = usage.ru_nivcsw;
    budget->cpu_ns = cpu_ns;
    return cost_ns;
}

void read_work_end(const struct read_work *work)
{
    if (!work->account)
        return;

    const int64_t now_ns = clock_now_ns();
    const int64_t inner_ns = work->account->spent_ns - work->spent_before_ns;
    const int64_t elapsed_ns = MAX(now_ns - work->began_ns - inner_ns, 0);
    work->account->budget->latest = work->outer;
    work->account->spent_ns += elapsed_ns;
    read_account_charge(work->account, cost_of(work->account->budget, elapsed_ns, now_ns), now_ns);
}

void read_budget_charge_stall(struct read_budget *budget, int64_t cost_ns)
{
    if (budget->latest)
        read_account_charge(budget->latest, cost_ns, clock_now_ns());
    budget->latest = NULL;
}
