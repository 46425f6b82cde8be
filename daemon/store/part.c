#include "store/part.h"

#include "format/pprof_reader.h"
#include "profile/stack_walk.h"
#include "store/digest.h"

// Each window may have its own, and they must not crowd out what is said of the whole range.
#define MAX_COMMENTS       20
#define V1_DIGEST_SIZE     16384 // with the header around it
#define V1_MEMORY_PER_BYTE 8     // of names, locations and sets of labels
#define V1_MAX_MEMORY      (24 << 20)
#define MAX_KNOWN_GROUPS   32768

static struct part *part_new(void)
{
    struct part *part = g_new0(struct part, 1);

    part->comments = g_ptr_array_new_with_free_func(g_free);
    return part;
}

void part_free(struct part *part)
{
    g_clear_error(&part->fault);
    g_bytes_unref(part->content);
    file_reader_free(part->reader);
    g_ptr_array_unref(part->comments);
    g_free(part);
}

GPtrArray *parts_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
}

static void set_comments(struct part *part, char *const *comments, size_t count)
{
    g_ptr_array_set_size(part->comments, 0);
    for (size_t i = 0; i < MIN(count, MAX_COMMENTS); i++)
        g_ptr_array_add(part->comments, g_strdup(comments[i]));
}

static void copy_facts(struct part *part, const struct profile *profile)
{
    const GPtrArray *comments = profile_comments(profile);

    part->header = *profile_header(profile);
    set_comments(part, (char *const *)comments->pdata, comments->len);
}

static GBytes *read_bytes(const void *data, size_t offset, size_t size, GError **error)
{
    const struct part *part = data;

    if (!part->content)
        return archive_read(part->archive, &part->segment, offset, size, error);

    const size_t start = MIN(offset, g_bytes_get_size(part->content));
    return g_bytes_new_from_bytes(part->content, start,
                                  MIN(size, g_bytes_get_size(part->content) - start));
}

static struct part_table describe_table(const History__Section *section)
{
    return (struct part_table){section->label_level, section->item_count, section->is_thinned,
                               section};
}

static void read_header(struct part *part)
{
    part->reader = file_reader_open((struct file_source){read_bytes, part}, &part->fault);
    if (!part->reader)
        return;

    const History__Header *header = file_reader_header(part->reader);
    const History__Section *summary = file_reader_section(part->reader, SECTION_SUMMARY);
    const History__Section *detail = file_reader_section(part->reader, SECTION_DETAIL);
    part->summary = describe_table(summary);
    part->detail = describe_table(detail ? detail : summary);
    part->header = (struct profile_header){profile_type_find(header->type, NULL), header->period,
                                           header->time_nanos, header->duration_nanos};
    set_comments(part, header->comment, header->n_comment);
    if (!part->header.type || (part->archive && part->header.type->kind != part->segment.kind))
        g_set_error_literal(&part->fault, RBLOUPE_ERROR, ERROR_FAILED, "it is of another type");
}

struct part *part_of_file(struct archive *archive, const struct segment *segment)
{
    struct part *part = part_new();

    part->archive = archive;
    part->segment = *segment;
    if (!segment->is_v1)
        read_header(part);
    return part;
}

struct part *part_of_content(GBytes *content)
{
    struct part *part = part_new();

    part->content = g_bytes_ref(content);
    read_header(part);
    return part;
}

struct part *part_of_profile(const struct profile *profile)
{
    struct part *part = part_new();

    part->profile = profile;
    part->segment = segment_of_window(profile_header(profile));
    copy_facts(part, profile);
    return part;
}

const struct part_table *part_table_for(const struct part *part, enum label_level level)
{
    return part->summary.level <= level ? &part->summary : &part->detail;
}

int64_t part_memory(const struct part *part, const struct part_table *table)
{
    if (part->reader)
        return file_reader_memory(part->reader, table->section);
    if (part->profile)
        return (int64_t)(2 * sizeof(uint64_t) *
                         (stack_tree_size(profile_stacks(part->profile)) +
                          profile_row_count(part->profile)));
    return part->segment.bytes + MIN(V1_MEMORY_PER_BYTE * part->segment.bytes, V1_MAX_MEMORY);
}

// Hands on rows that have interned labels.
typedef struct relay {
    const struct row_sink *sink;
    GHashTable *groups; // by labels, which it holds
    struct stack_path *path;
} relay_t;

static struct relay relay_new(const struct row_sink *sink)
{
    return (struct relay){sink,
                          g_hash_table_new_full(NULL, NULL, (GDestroyNotify)labels_unref, NULL),
                          g_new0(struct stack_path, 1)};
}

static void relay_clear(struct relay *relay)
{
    g_hash_table_unref(relay->groups);
    g_free(relay->path);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(relay_t, relay_clear)

static bool relay_row(struct relay *relay, const struct profile_row *row, GError **error)
{
    void *group = NULL;

    if (!g_hash_table_lookup_extended(relay->groups, row->labels, NULL, &group)) {
        if (g_hash_table_size(relay->groups) == MAX_KNOWN_GROUPS)
            g_hash_table_remove_all(relay->groups);
        group = GUINT_TO_POINTER(row_sink_group(relay->sink, row->labels));
        g_hash_table_insert(relay->groups, (void *)labels_ref(row->labels), group);
    }
    return row_sink_take(relay->sink, relay->path, GPOINTER_TO_UINT(group), row, error);
}

static bool relay_sample(const struct sample *sample, void *data, GError **error)
{
    struct relay *relay = data;
    struct stack_path *path = relay->path;

    for (uint32_t depth = 1; depth <= sample->depth; depth++) {
        const struct frame *frame = sample->frames[sample->depth - depth];

        if (depth > path->depth || path->frames[depth] != frame || depth == sample->depth)
            stack_path_enter(path, depth, frame);
    }
    return relay_row(relay,
                     &(struct profile_row){.is_estimate = sample->is_estimate,
                                           .labels = sample->labels,
                                           .count = sample->count,
                                           .weight = sample->weight,
                                           .observations = sample->observations},
                     error);
}

// A file of version 1 may be converted after it was listed. Takes `*failure` if it has been.
static bool follow_conversion(struct part *part, GError **failure)
{
    if (!g_error_matches(*failure, RBLOUPE_ERROR, ERROR_NOT_READY))
        return false;
    part->segment.is_v1 = false;
    part->segment.bytes = G_MAXINT32;
    read_header(part);
    g_clear_error(failure);
    *failure = g_steal_pointer(&part->fault);
    return !*failure;
}

static bool read_v1(struct part *part, GBytes *file, const struct row_sink *sink,
                    struct cancel cancel, GError **error)
{
    g_auto(relay_t) relay = relay_new(sink);
    g_autoptr(profile_t) facts =
        profile_new(&(struct profile_header){.type = &profile_types[part->segment.kind]});
    const struct pprof_reading reading = {.filter = sink->filter,
                                          .miss = sink->miss,
                                          .take = relay_sample,
                                          .data = &relay,
                                          .cancel = cancel};

    if (!pprof_read(file, &reading, &facts, error))
        return false;
    copy_facts(part, facts);
    return true;
}

static bool read_profile(const struct profile *profile, const struct row_sink *sink, GError **error)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    g_autoptr(stack_walk_t) walk = stack_walk_new(profile);
    g_auto(relay_t) relay = relay_new(sink);

    stack_walk_start(walk, NULL);
    for (struct stack_step step; stack_walk_next(walk, &step);) {
        const struct stack_node *node = &nodes[step.stack];

        if (step.kind == STEP_ENTER)
            stack_path_enter(relay.path, MIN(node->depth, STACK_PATH_MAX_DEPTH), node->frame);
        else if (step.kind == STEP_ROW && !relay_row(&relay, step.row, error))
            return false;
    }
    return true;
}

bool part_read(struct part *part, const struct part_table *table, const struct row_sink *sink,
               struct cancel cancel, GError **error)
{
    if (part->reader)
        return file_reader_read(part->reader, table->section, sink, error);
    if (part->profile)
        return read_profile(part->profile, sink, error);

    GError *failure = NULL;
    g_autoptr(GBytes) file = read_bytes(part, 0, G_MAXINT32, &failure);
    if (file)
        return read_v1(part, file, sink, cancel, error);
    if (follow_conversion(part, &failure))
        return file_reader_read(part->reader, part->detail.section, sink, error);
    g_propagate_error(error, failure);
    return false;
}

void part_add_facts(const struct part *part, struct profile *profile)
{
    const int64_t period = part->header.type->weight.name ? MAX(part->header.period, 1) : 1;

    profile_adopt_period(profile, period);
    profile_widen(profile, part->header.time_ns, part->header.duration_ns);
    if (part->header.type->is_periodic && period != profile_header(profile)->period)
        profile_add_comment(profile, PPROF_MIXED_RATES);
    for (guint i = 0; i < part->comments->len && profile_comments(profile)->len < MAX_COMMENTS; i++)
        profile_add_comment(profile, "%s", (const char *)part->comments->pdata[i]);
}

GArray *part_digest(struct part *part)
{
    if (part->fault)
        return NULL;
    if (part->profile)
        return digest_make(profile_rows(part->profile));
    if (!part->reader) {
        GError *failure = NULL;
        g_autoptr(GBytes) start = read_bytes(part, 0, V1_DIGEST_SIZE, &failure);

        if (start)
            return digest_read_v1(start);
        if (!follow_conversion(part, &failure)) {
            part->fault = failure;
            return NULL;
        }
    }

    const History__Header *header = file_reader_header(part->reader);
    GArray *digest = digest_new();
    for (size_t i = 0; i < header->n_service_name; i++)
        digest_append(digest, header->service_name[i], header->service_weight[i]);
    return digest;
}

void *part_record(struct part *part, enum record_kind kind, const void *list)
{
    const struct record_type *type = record_types[kind];

    if (part->reader && !part->fault)
        return file_reader_record(part->reader, type, list, &part->fault);
    if (!part->records || !part->records[kind])
        return NULL;

    void *copy = type->create();
    type->merge(copy, part->records[kind]);
    return copy;
}
