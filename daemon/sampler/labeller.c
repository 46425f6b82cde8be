#include "sampler/labeller.h"

#include <string.h>

#include "base/clock.h"
#include "process/cgroup.h"
#include "process/container.h"
#include "process/procfs.h"
#include "process/shortage.h"
#include "process/stalls.h"
#include "process/title.h"
#include "process/title_mark.h"
#include "ruby/class_cache.h"
#include "ruby/encoding.h"
#include "ruby/endpoint.h"
#include "ruby/environment.h"
#include "ruby/jit.h"
#include "sampler/revision_watch.h"

#define MAX_CMDLINE_SIZE 4096
#define MAX_CGROUP_SIZE  16384
#define MAX_SAMPLE_SETS  1024
// A process settles its title, its environment and its place mostly as it starts, so each is read
// again after a quarter of the process's age, within these bounds.
#define MIN_TITLE_AGE_NS      (5 * NS_PER_MS)
#define MAX_TITLE_AGE_NS      (500 * NS_PER_MS)
#define MIN_PLACE_AGE_NS      (100 * NS_PER_MS)
#define MAX_PLACE_AGE_NS      (5 * NS_PER_SECOND)
#define MAX_JIT_SEARCH_AGE_NS (60 * NS_PER_SECOND)
#define MAX_IDLE_AGE_NS       (120 * NS_PER_SECOND)
#define MAX_BOOT_NS           (5 * NS_PER_SECOND)
// To read the place costs as much as ten samples. A process that has had fewer than these since the
// last time may wait for longer, as few can have a stale label.
#define PLACE_SAMPLES         100
#define MAX_LULL_PLACE_AGE_NS (60 * NS_PER_SECOND)

struct labeller {
    struct labeller_context *context;
    int64_t born_ns;
    int64_t title_due_ns;
    int64_t place_due_ns;
    int64_t lull_place_due_ns;
    uint32_t samples_since_place;
    int64_t jit_due_ns;
    struct title_mark title_mark;
    bool has_marked_title; // the mark is from just before a reading of the title that succeeded
    struct app_environment environment;
    char *kamal_service; // by its container's labels
    char *script;
    char *script_path;
    struct revision_watch revision;
    const struct labels *version_labels; // may be NULL
    int64_t version_since_ns;
    GString *arguments; // the command line, from before any title
    const struct labels *labels;
    GHashTable *sample_labels; // by mode, thread and endpoint
    struct class_cache *classes;
    struct endpoint_cache *endpoints;
};

static void set(struct labeller *labeller, const char *key, const char *value)
{
    if (g_strcmp0(labels_find(labeller->labels, key), value) == 0)
        return;

    const struct labels *labels = labels_with(labeller->labels, key, value);
    if (labels != labeller->labels)
        g_hash_table_remove_all(labeller->sample_labels);
    labels_unref(labeller->labels);
    labeller->labels = labels;
}

static void release_labels(void *labels)
{
    labels_unref(labels);
}

struct labeller *labeller_new(pid_t pid, struct labeller_context *context)
{
    struct labeller *labeller = g_new0(struct labeller, 1);
    g_autofree char *text = g_strdup_printf("%d", pid);

    labeller->context = context;
    labeller->born_ns = labeller->version_since_ns = clock_now_ns();
    labeller->labels = labels_get(&(struct label){"pid", text}, 1);
    labeller->sample_labels =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_labels);
    labeller->arguments = g_string_new(NULL);
    labeller->classes = class_cache_new();
    labeller->endpoints = endpoint_cache_new();
    return labeller;
}

void labeller_log_version(const struct labeller *labeller, struct version_log *log, int64_t to_ns)
{
    if (labeller->version_labels)
        version_log_add(log, (struct version_span){labeller->version_labels,
                                                   labeller->version_since_ns / NS_PER_MS,
                                                   to_ns / NS_PER_MS});
}

void labeller_free(struct labeller *labeller)
{
    labeller_log_version(labeller, labeller->context->ended, clock_now_ns());
    labels_unref(labeller->version_labels);
    revision_watch_clear(&labeller->revision);
    endpoint_cache_free(labeller->endpoints);
    class_cache_free(labeller->classes);
    g_hash_table_unref(labeller->sample_labels);
    labels_unref(labeller->labels);
    g_string_free(labeller->arguments, TRUE);
    g_free(labeller->script);
    g_free(labeller->script_path);
    g_free(labeller->kamal_service);
    app_environment_clear(&labeller->environment);
    g_free(labeller);
}

static void make_all_due(struct labeller *labeller)
{
    labeller->title_due_ns = labeller->place_due_ns = labeller->lull_place_due_ns = 0;
}

void labeller_set_version(struct labeller *labeller, const struct ruby_version *version)
{
    g_autofree char *text = ruby_version_text(version);

    set(labeller, "ruby", text);
    make_all_due(labeller);
}

void labeller_set_revision(struct labeller *labeller, const char *directory, const char *revision)
{
    revision_watch_set(&labeller->revision,
                       &(struct revision_places){.directory = (char *)directory}, revision);
}

void labeller_inherit(struct labeller *labeller, const struct labeller *parent)
{
    const struct labels *labels =
        labels_with(parent->labels, "pid", labels_find(labeller->labels, "pid"));

    labels_unref(labeller->labels);
    labeller->labels = labels;
    labeller->environment = (struct app_environment){
        .service = g_strdup(parent->environment.service),
        .kamal_service = g_strdup(parent->environment.kamal_service),
        .version = g_strdup(parent->environment.version),
    };
    labeller->kamal_service = g_strdup(parent->kamal_service);
    revision_watch_inherit(&labeller->revision, &parent->revision);
    labeller->script_path = g_strdup(parent->script_path);
    labeller->script = g_strdup(parent->script);
    g_string_append_len(labeller->arguments, parent->arguments->str,
                        (gssize)parent->arguments->len);
}

static int64_t next_due(const struct labeller *labeller, int64_t now, int64_t least, int64_t most)
{
    return now + CLAMP((now - labeller->born_ns) / 4, least, most);
}

static void read_title(struct labeller *labeller, const struct ruby *ruby, int64_t now)
{
    const unsigned mark = shortage_mark();
    g_autoptr(GString) cmdline = procfs_read(ruby->memory.pid, "cmdline", MAX_CMDLINE_SIZE);
    g_autofree char *script = NULL;
    g_autofree char *program = NULL;

    labeller->title_due_ns = next_due(labeller, now, MIN_TITLE_AGE_NS, MAX_TITLE_AGE_NS);
    labeller->has_marked_title = false;
    if (!cmdline || !cmdline->len)
        return;
    if (ruby->vm) {
        ruby_vm_program_names(ruby, &script, &program);
        // Without a VM, this is the next image's title.
        if (shortage_since(mark) || (!script && !ruby_vm_is_running(ruby)))
            return;
    }
    // Until Ruby has read its options, it takes "ruby" and then itself for the script. Bundler is
    // about to load another.
    if ((!script || g_str_equal(script, "ruby") || g_str_equal(script, cmdline->str) ||
         (program && g_str_has_suffix(program, "/bundle"))) &&
        now - labeller->born_ns < MAX_BOOT_NS)
        labeller->title_due_ns = now;
    // It has gone, though a fork of the same VM may have its pid by now.
    if ((!script || !program) && ruby->vm && ruby->vm->program_names && labeller->script)
        return;

    g_autofree char *title = title_for_display(cmdline->str, cmdline->len, script, program);
    if (title_is_unset(cmdline->str, cmdline->len))
        g_string_append_len(g_string_truncate(labeller->arguments, 0), cmdline->str,
                            (gssize)cmdline->len);
    else
        title_cut_arguments(title, labeller->arguments->str, labeller->arguments->len);
    set(labeller, "process", title);
    g_free(labeller->script);
    labeller->script = title_of_script(title, script, program);
    g_free(labeller->script_path);
    labeller->script_path = g_steal_pointer(&script);
    labeller->has_marked_title = labeller->title_mark.address != 0;
}

// A search that failed is costly to repeat.
static void read_jit(struct labeller *labeller, const struct ruby *ruby, int64_t now)
{
    const char *jit = ruby_jit_name(ruby);

    if (jit)
        set(labeller, "jit", jit);
    else
        labeller->jit_due_ns = next_due(labeller, now, MIN_TITLE_AGE_NS, MAX_JIT_SEARCH_AGE_NS);
}

static void name_container(struct labeller *labeller, const char *id)
{
    struct container container = {0};

    // In a container that shares the host's PID namespace, the host's files are process 1's.
    // Beside a container they are a target's, and may not answer.
    if (id && !container_look_up("", id, &container) && stall_enter(stall_subject_of_process(1))) {
        container_look_up("/proc/1/root", id, &container);
        stall_leave();
    }
    set(labeller, "container_id", id);
    set(labeller, "container", container.name);
    set(labeller, "pod", container.pod);
    set(labeller, "namespace", container.namespace);
    g_free(labeller->kamal_service);
    labeller->kamal_service = g_steal_pointer(&container.kamal_service);
    container_clear(&container);
}

static void follow_revision(struct labeller *labeller, pid_t pid)
{
    g_autofree char *directory = revision_directory(pid);

    revision_watch_move(
        &labeller->revision, labeller->context->revision_pool, pid,
        &(struct revision_places){directory, labeller->environment.gemfile, labeller->script_path});
}

static void read_place(struct labeller *labeller, const struct ruby *ruby, int64_t now)
{
    const unsigned mark = shortage_mark();
    g_auto(app_environment_t) environment = app_environment_read(ruby);
    g_autoptr(GString) text = procfs_read(ruby->memory.pid, "cgroup", MAX_CGROUP_SIZE);

    labeller->place_due_ns = next_due(labeller, now, MIN_PLACE_AGE_NS, MAX_PLACE_AGE_NS);
    labeller->lull_place_due_ns = next_due(labeller, now, MIN_PLACE_AGE_NS, MAX_LULL_PLACE_AGE_NS);
    labeller->samples_since_place = 0;
    if (!text || shortage_since(mark) || (ruby->vm && !ruby_vm_is_running(ruby)))
        return;
    app_environment_clear(&labeller->environment);
    labeller->environment = environment;
    environment = (struct app_environment){0};
    if (ruby->vm && !labeller->environment.version)
        follow_revision(labeller, ruby->memory.pid);

    struct cgroup cgroup = cgroup_parse(text->str);
    set(labeller, "unit", cgroup.unit);
    if (g_strcmp0(cgroup.container_id, labels_find(labeller->labels, "container_id")) != 0 ||
        !labels_find(labeller->labels, "container"))
        name_container(labeller, cgroup.container_id);
    cgroup_clear(&cgroup);
}

static char *choose_service(const struct labeller *labeller)
{
    static const char suffix[] = ".service";
    const char *const names[] = {labeller->environment.service, labeller->environment.kamal_service,
                                 labeller->kamal_service,
                                 labels_find(labeller->labels, "container")};
    const char *unit = labels_find(labeller->labels, "unit");

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (names[i])
            return g_strdup(names[i]);
    }
    if (unit && g_str_has_suffix(unit, suffix))
        return g_strndup(unit, strlen(unit) - strlen(suffix));
    return g_strdup(labeller->script);
}

static void update_version(struct labeller *labeller, int64_t now)
{
    set(labeller, "version",
        labeller->environment.version ? labeller->environment.version : labeller->revision.version);

    const struct labels *labels = version_labels_of(labeller->labels);
    // What a process is called while it boots is no deploy.
    if (labels != labeller->version_labels && labeller->version_labels &&
        now - labeller->born_ns > MAX_BOOT_NS) {
        labeller_log_version(labeller, labeller->context->ended, now);
        labeller->version_since_ns = now;
    }
    labels_unref(labeller->version_labels);
    labeller->version_labels = labels;
}

// While a process boots, Ruby's names for its script change without its title.
static bool has_same_title(struct labeller *labeller, const struct ruby *ruby, int64_t now)
{
    if (!ruby->vm || now - labeller->born_ns < MAX_BOOT_NS)
        return false;

    const bool was_marked = labeller->has_marked_title;
    labeller->has_marked_title = false;
    if (!title_mark_holds(&labeller->title_mark, &ruby->memory) || !was_marked)
        return false;
    labeller->has_marked_title = true;
    labeller->title_due_ns = next_due(labeller, now, MIN_TITLE_AGE_NS, MAX_TITLE_AGE_NS);
    return true;
}

static void refresh(struct labeller *labeller, const struct ruby *ruby)
{
    const int64_t now = clock_now_ns();
    const bool is_place_due =
        now >= (labeller->samples_since_place < PLACE_SAMPLES ? labeller->lull_place_due_ns
                                                              : labeller->place_due_ns);
    struct read_work work;

    if (revision_watch_poll(&labeller->revision))
        update_version(labeller, now);
    if (!is_place_due && now < labeller->title_due_ns)
        return;
    if (has_same_title(labeller, ruby, now) && !is_place_due)
        return;
    if (!read_work_begin(&work, ruby->memory.account))
        return;
    if (ruby->vm && now >= labeller->jit_due_ns)
        read_jit(labeller, ruby, now);
    read_title(labeller, ruby, now);
    if (is_place_due)
        read_place(labeller, ruby, now);
    read_work_end(&work);

    g_autofree char *service = choose_service(labeller);
    set(labeller, "service", service);
    update_version(labeller, now);
}

const struct labels *labeller_of_process(struct labeller *labeller, const struct ruby *ruby)
{
    make_all_due(labeller);
    refresh(labeller, ruby);
    return labeller->labels;
}

const struct labels *labeller_of_late(struct labeller *labeller, const struct ruby *ruby)
{
    refresh(labeller, ruby);
    return labeller->labels;
}

const struct labels *labeller_of_idle(struct labeller *labeller, const struct ruby *ruby)
{
    if (labeller->revision.lookup ||
        clock_now_ns() >= next_due(labeller, labeller->place_due_ns, 0, MAX_IDLE_AGE_NS))
        refresh(labeller, ruby);
    return labeller->labels;
}

char *labeller_class_name(struct labeller *labeller, const struct ruby *ruby, uint64_t klass,
                          uint64_t key)
{
    const char *prefix = class_cache_prefix(labeller->classes, ruby, klass, key);

    if (!prefix || !*prefix)
        return g_strdup(prefix);
    return g_str_has_suffix(prefix, ".") ? g_strdup("Class")
                                         : g_strndup(prefix, strlen(prefix) - 1);
}

const struct labels *labeller_of_sample(struct labeller *labeller, const struct ruby *ruby,
                                        const struct raw_sample *sample, const char *mode)
{
    labeller->samples_since_place++;
    // Generated code in a process that had no JIT means that it may have enabled one.
    if (g_str_equal(mode, "jit") && g_strcmp0(labels_find(labeller->labels, "jit"), "none") == 0)
        labeller->has_marked_title = false;
    refresh(labeller, ruby);

    g_autofree char *name = ruby_raw_text_to_utf8(ruby, &sample->thread_name);
    g_autofree char *endpoint = endpoint_name(labeller->endpoints, ruby, sample);
    const bool is_main = sample->tid == sample->pid ||
                         (sample->tid && (pid_t)sample->tid == ruby->vm->threads.main_tid);
    const char *thread = !*name && is_main ? "main" : name;
    // All are valid UTF-8, which this byte is never part of.
    g_autofree char *key = g_strconcat(mode, "\xff", thread, "\xff", endpoint, NULL);
    const struct labels *labels = g_hash_table_lookup(labeller->sample_labels, key);

    if (labels)
        return labels;
    if (g_hash_table_size(labeller->sample_labels) >= MAX_SAMPLE_SETS)
        g_hash_table_remove_all(labeller->sample_labels);

    g_autoptr(const_labels) with_thread = labels_with(labeller->labels, "thread", thread);
    g_autoptr(const_labels) with_mode = labels_with(with_thread, "mode", mode);
    labels = labels_with(with_mode, "endpoint", endpoint);
    g_hash_table_insert(labeller->sample_labels, g_steal_pointer(&key), (void *)labels);
    return labels;
}
