#include "kernel/process_news.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/error.h"
#include "kernel/requirements.h"

#define BUFFER_BYTES_PER_CPU (128U << 10)

struct process_news {
    const struct news_listener *listener;
    void *data;
    int map_fd; // libbpf files the events in a map, which no program uses
    struct perf_buffer *buffer;
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t tid;
};

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t address;
    uint64_t size;
    uint64_t offset;
    uint32_t device_major;
    uint32_t device_minor;
    uint64_t inode;
    uint64_t inode_generation;
    uint32_t protection;
    uint32_t flags;
    char path[];
};

static void on_mmap(const struct process_news *news, struct mmap_record *record)
{
    const struct mapping mapping = {
        .start = record->address,
        .end = record->address + record->size,
        .offset = record->offset,
        .device = makedev(record->device_major, record->device_minor),
        .inode = record->inode,
        .path = record->path,
    };

    if (mapping.inode)
        news->listener->mapped_code(news->data, (pid_t)record->pid, &mapping);
}

static enum bpf_perf_event_ret on_record(void *data, int cpu G_GNUC_UNUSED,
                                         struct perf_event_header *header)
{
    const struct process_news *news = data;
    const struct task_record *task = (const struct task_record *)header;
    const pid_t pid = (pid_t)task->pid; // not positive outside our namespace

    if (header->type == PERF_RECORD_LOST)
        news->listener->missed_news(news->data);
    else if (pid <= 0)
        return LIBBPF_PERF_EVENT_CONT;
    else if (header->type == PERF_RECORD_MMAP2)
        on_mmap(news, (struct mmap_record *)header);
    else if (header->type == PERF_RECORD_FORK && task->pid == task->tid)
        news->listener->forked(news->data, (pid_t)task->parent_pid, pid);
    else if (header->type == PERF_RECORD_EXIT ||
             (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)))
        news->listener->left_image(news->data, pid);
    return LIBBPF_PERF_EVENT_CONT;
}

// The rings count against an allowance that all of a user's programs share, and then against this.
static void raise_locked_memory_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
}

// An event that may not be opened and a ring that may not be mapped both give EPERM.
static void explain_failure(const struct perf_event_attr *attributes, int cause, GError **error)
{
    const long event =
        syscall(SYS_perf_event_open, attributes, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);

    if (cause == EPERM && event >= 0)
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "cannot watch for new processes: there is not enough locked memory left for "
                    "%u KiB a CPU; grant rbloupe CAP_IPC_LOCK, or raise its `ulimit -l`",
                    BUFFER_BYTES_PER_CPU >> 10);
    else
        requirements_explain(error, cause, "watch for new processes");
    if (event >= 0)
        close((int)event);
}

struct process_news *process_news_start(const struct news_listener *listener, void *data,
                                        GError **error)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .watermark = 1,
        .wakeup_watermark = 1,
    };
    const size_t pages = MAX(BUFFER_BYTES_PER_CPU / (size_t)getpagesize(), 1);
    struct process_news *news = g_new0(struct process_news, 1);

    raise_locked_memory_limit();
    news->listener = listener;
    news->data = data;
    news->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "watch", sizeof(uint32_t),
                                  sizeof(uint32_t), (uint32_t)libbpf_num_possible_cpus(), NULL);
    if (news->map_fd >= 0)
        news->buffer =
            perf_buffer__new_raw(news->map_fd, pages, &attributes, on_record, news, NULL);
    if (!news->buffer) {
        explain_failure(&attributes, errno, error);
        process_news_stop(news);
        return NULL;
    }
    return news;
}

void process_news_stop(struct process_news *news)
{
    if (!news)
        return;
    perf_buffer__free(news->buffer);
    if (news->map_fd >= 0)
        close(news->map_fd);
    g_free(news);
}

int process_news_fd(const struct process_news *news)
{
    return perf_buffer__epoll_fd(news->buffer);
}

void process_news_drain(struct process_news *news)
{
    perf_buffer__consume(news->buffer);
}
