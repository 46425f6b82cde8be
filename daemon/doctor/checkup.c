#include "doctor/checkup.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "doctor/interpreter.h"
#include "kernel/requirements.h"
#include "process/procfs.h"
#include "sampler/sampler.h"

#define TRIAL_RATE 499
#define TRIAL_US   (300 * G_TIME_SPAN_MILLISECOND)

struct trial {
    pid_t pid;
    unsigned samples;
    unsigned unnamed;
};

static bool check(GPtrArray *findings, const char *topic, bool (*requirement)(GError **error),
                  const char *if_met)
{
    g_autoptr(GError) error = NULL;
    const bool met = requirement(&error);

    findings_add(findings, met ? VERDICT_OK : VERDICT_FAILED, topic, "%s",
                 met ? if_met : error->message);
    return met;
}

static struct sampler *start_on(pid_t pid, GError **error)
{
    return sampler_start(
        &(struct sampler_options){.rate_hz = TRIAL_RATE, .roots = &pid, .root_count = 1}, error);
}

static bool sampler_starts(GError **error)
{
    g_autoptr(sampler_t) sampler = start_on(getpid(), error);

    return sampler != NULL;
}

static bool check_namespace(GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    uint32_t inode;

    if (!procfs_own_pid_namespace(&inode, &error))
        findings_add(findings, VERDICT_FAILED, "processes", "%s", error->message);
    else if (inode)
        findings_add(findings, VERDICT_WARNING, "processes",
                     "only those in this PID namespace are in sight; to see the host's, share its "
                     "namespace (hostPID, --pid=host)");
    else
        findings_add(findings, VERDICT_OK, "processes", "all of the host's are in sight");
    return error == NULL;
}

bool checkup_host(GPtrArray *findings)
{
    struct utsname system;

    uname(&system);
    g_autofree char *kernel = g_strdup_printf("Linux %s on %s", system.release, system.machine);
    // An old kernel may have had what we need backported, so only loading decides that.
    check(findings, "kernel", requirements_check_release, kernel);
    bool met = check(findings, "BTF", requirements_check_btf, "the kernel describes its types");
    met &= check(findings, "privileges", requirements_check_privileges,
                 "enough to load BPF and start timers");
    check(findings, "memory", requirements_check_reading, "every user's processes can be read");
    met &= check_namespace(findings);
    return met && check(findings, "BPF", sampler_starts, "the programs load and the timers start");
}

static void count_sample(const struct sample *sample, void *data)
{
    struct trial *trial = data;
    bool unnamed = false;

    if ((pid_t)sample->pid != trial->pid)
        return;
    for (uint32_t i = 0; i < sample->depth; i++)
        unnamed |= g_str_equal(sample->frames[i]->function->name, FRAME_UNKNOWN);
    trial->samples++;
    trial->unnamed += unnamed;
}

static void describe_support(const struct process_report *report, GPtrArray *findings)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (report->support[kind].source)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", profile_types[kind].name);
    }
    findings_add(findings, VERDICT_OK, "profile types", "%s", names->str);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        const struct type_support *support = &report->support[kind];
        if (support->source)
            findings_add(findings, VERDICT_OK, profile_types[kind].name, "source: %s",
                         support->source);
        else
            findings_add(findings, VERDICT_WARNING, profile_types[kind].name, "not available: %s",
                         support->obstacle);
    }
}

static bool describe_types(struct sampler *sampler, pid_t pid, GPtrArray *findings)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(sampler);

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        if (report->pid == pid && report->status == PROCESS_PROFILING) {
            describe_support(report, findings);
            return true;
        }
    }
    findings_add(findings, VERDICT_FAILED, "process", "it exited or ran another program meanwhile");
    return false;
}

static bool try_sampling(pid_t pid, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(sampler_t) sampler = start_on(pid, &error);
    struct trial trial = {.pid = pid};

    if (!sampler) {
        findings_add(findings, VERDICT_FAILED, "samples", "%s", error->message);
        return false;
    }
    int64_t from_ns;
    struct subscription *subscription =
        sampler_subscribe(sampler,
                          &(struct interest){.type = &profile_types[PROFILE_CPU],
                                             .duration_ns = INT64_MAX,
                                             .deliver = count_sample,
                                             .data = &trial},
                          &from_ns);
    g_usleep(TRIAL_US);
    struct outcome outcome = sampler_unsubscribe(sampler, subscription);
    outcome_clear(&outcome);
    if (trial.samples == 0)
        findings_add(findings, VERDICT_OK, "samples",
                     "none in a short trial: the process was idle");
    else
        findings_add(findings, trial.unnamed > trial.samples / 10 ? VERDICT_WARNING : VERDICT_OK,
                     "samples", "%u in a short trial, %u of them with an " FRAME_UNKNOWN " frame",
                     trial.samples, trial.unnamed);
    return describe_types(sampler, pid, findings);
}

void checkup_process(pid_t pid, bool can_sample, GPtrArray *findings)
{
    if (!interpreter_describe(pid, findings) || !can_sample || !try_sampling(pid, findings))
        findings_add(findings, VERDICT_FAILED, "profile types", "none, until the above is mended");
}
