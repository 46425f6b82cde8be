#include "store/faults.h"

#include "base/log.h"

void faults_note_write(struct store_faults *faults, const GError *failure)
{
    const bool was_failing = atomic_exchange(&faults->is_writing_failing, failure != NULL);

    faults->failed_writes += failure != NULL;
    if (failure && !was_failing)
        log_line("warning: history is not being kept: %s; live profiles still work",
                 failure->message);
    else if (!failure && was_failing)
        log_line("history is being kept again");
}

void faults_note_tidying(struct store_faults *faults, const GError *failure)
{
    const bool was_failing = atomic_exchange(&faults->is_tidying_failing, failure != NULL);

    faults->failed_writes += failure != NULL;
    if (failure && !was_failing && !faults->is_writing_failing)
        log_line("warning: old history cannot be merged or removed: %s", failure->message);
}

bool faults_note_parts(struct store_faults *faults, const GPtrArray *parts)
{
    bool has_any = false;

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        has_any |= part->fault != NULL;
        if (!part->fault || part->fault->code == ERROR_NOT_READY || !part->archive ||
            !archive_mark_damaged(part->archive, &part->segment))
            continue;

        g_autofree char *name = segment_name(&part->segment);
        faults->damaged_files++;
        log_line("warning: the history file %s is left out: %s", name, part->fault->message);
    }
    return has_any;
}
