// The input is the text of every file under /proc.
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz.h"
#include "process/awaited.h"
#include "process/cgroup.h"
#include "process/clocks.h"
#include "process/code_map.h"
#include "process/procfs.h"
#include "process/tasks.h"
#include "process/title.h"

static void read_title(const char *cmdline, size_t size)
{
    const char *last = memrchr(cmdline, '\0', size);
    g_autofree char *first = g_utf8_make_valid(cmdline, -1);
    g_autofree char *other = g_utf8_make_valid(last ? last + 1 : "", -1);
    const char *const names[][2] = {{NULL, NULL}, {other, other}, {other, first}};

    title_is_unset(cmdline, size);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *title = title_for_display(cmdline, size, names[i][0], names[i][1]);

        title_cut_arguments(title, cmdline, size);
        g_assert_true(g_utf8_validate(title, -1, NULL));
        g_free(title_of_script(title, names[i][0], names[i][1]));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    g_autofree char *printable = text_printable(text);
    struct cgroup cgroup = cgroup_parse(text);
    struct code_map map = {0};
    const pid_t pid = getpid();
    struct process_clocks clocks;
    struct awaited awaited;
    struct task task;

    cgroup_clear(&cgroup);
    read_title(text, size);
    g_assert_true(g_utf8_validate(printable, -1, NULL));
    text_cut_to_width(printable, text_width(printable) / 2);

    fuzz_set_proc_file(data, size);
    code_map_find(&map, &(struct memory){.pid = pid}, 0x1000);
    code_map_is_generated(&map, &(struct memory){.pid = pid}, UINT64_MAX);
    code_map_clear(&map);
    procfs_status_number(pid, "PPid");
    procfs_is_alive(pid);
    task_read(pid, pid, &task);
    task_switches(pid, pid);
    task_idle_ns(pid, pid);
    process_clocks_read(pid, &clocks);
    awaited_by_call(&(struct memory){.pid = pid}, text, &awaited);
    awaited_by_epoll(text, &awaited);

    g_auto(task_ids_t) ids = task_ids_of(pid);
    task_ids_translate(&ids, 1);
    return 0;
}
