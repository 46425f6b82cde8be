// The input is a history file, the messages inside one, and a directory's names, one a line.
#include <string.h>
#include <zlib.h>

#include "fuzz.h"
#include "store/digest.h"
#include "store/merge.h"
#include "store/plan.h"
#include "store/reading.h"

#define MAX_NAMES 64
#define NOW_MS    INT64_C(1767240000000)
#define HOUR_MS   INT64_C(3600000)

static void make_plans(const GArray *all)
{
    g_array_unref(plan_reading(all, PROFILE_CPU, 0, INT64_MAX, false));
    g_array_unref(plan_reading(all, PROFILE_CPU, NOW_MS - 3 * HOUR_MS, NOW_MS, true));
    g_array_unref(plan_merge(all, PROFILE_CPU, GRAIN_10S, 0));
    g_array_unref(plan_merge(all, PROFILE_CPU, GRAIN_5M, 0));
    g_array_unref(plan_expiry(all, NOW_MS, 3 * HOUR_MS));
    g_array_unref(plan_eviction(all, 100));
    g_array_unref(plan_conversion(all, NULL));
    g_array_unref(plan_renumbering(all, &(int64_t){0}));
}

static uint32_t append_deflated(GByteArray *file, const uint8_t *data, size_t size)
{
    uLongf room = compressBound(size);
    g_autofree uint8_t *deflated = g_malloc(room);

    compress2(deflated, &room, data, size, Z_NO_COMPRESSION);
    g_byte_array_append(file, deflated, (guint)room);
    return (uint32_t)room;
}

// Mutations of a whole file would hardly ever pass its checksums. The first byte is the size of the
// stacks, in fours, and the rows follow them.
static GBytes *wrap(const uint8_t *data, size_t size)
{
    const size_t split = MIN(4 * (size_t)data[0], size - 1);
    g_autoptr(GByteArray) body = g_byte_array_new();
    History__Section stacks = HISTORY__SECTION__INIT;
    History__Section rows = HISTORY__SECTION__INIT;
    History__Section *sections[] = {&stacks, &rows};
    History__Header header = HISTORY__HEADER__INIT;
    struct file_prefix prefix = {0};
    GByteArray *file = g_byte_array_set_size(g_byte_array_new(), sizeof(prefix));
    uint8_t packed[128];

    stacks.name = SECTION_STACKS;
    stacks.expanded_size = (uint32_t)split;
    stacks.size = append_deflated(body, data + 1, split);
    rows.name = SECTION_SUMMARY;
    rows.expanded_size = (uint32_t)(size - 1 - split);
    rows.size = append_deflated(body, data + 1 + split, rows.expanded_size);
    header.type = "cpu";
    header.section = sections;
    header.n_section = G_N_ELEMENTS(sections);
    memcpy(prefix.magic, FILE_MAGIC, sizeof(prefix.magic));
    prefix.header_expanded_size = (uint32_t)history__header__pack(&header, packed);
    prefix.header_size = append_deflated(file, packed, prefix.header_expanded_size);
    memcpy(file->data, &prefix, sizeof(prefix));
    return g_byte_array_free_to_bytes(g_byte_array_append(file, body->data, body->len));
}

// What can be read can be merged, with the same total.
static void read_and_merge(GBytes *file)
{
    g_autoptr(profile_t) profile = reading_of_file(file, &(struct reading){0}, NULL);
    g_autoptr(GPtrArray) parts = parts_new();

    if (!profile)
        return;
    g_ptr_array_add(parts, part_of_content(file));

    g_autoptr(GBytes) merged = merge_parts(parts, (struct cancel){0}, &(bool){0});
    g_autoptr(profile_t) again = reading_of_file(merged, &(struct reading){0}, NULL);
    g_assert_cmpint(profile_total_weight(again), ==, profile_total_weight(profile));
}

// What can be decoded can be merged, and read again.
static void decode_and_merge(const struct record_type *type, const uint8_t *data, size_t size)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(type->message, NULL, size, data);
    void *record = message ? type->decode(message) : NULL;

    protobuf_c_message_free_unpacked(message, NULL);
    if (!record)
        return;

    g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
    void *sum = type->create();
    type->merge(sum, record);
    type->merge(sum, record);

    void *again = type->decode(type->encode(sum, memory));
    g_assert_nonnull(again);
    type->destroy(again);
    type->destroy(sum);
    type->destroy(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) file = g_bytes_new_static(data, size);
    g_autofree char *text = fuzz_text(data, size);
    g_auto(GStrv) names = g_strsplit(text, "\n", MAX_NAMES);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct segment));

    g_autoptr(GBytes) wrapped = size ? wrap(data, size) : g_bytes_ref(file);

    read_and_merge(file);
    read_and_merge(wrapped);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        decode_and_merge(record_types[kind], data, size);
    g_array_unref(digest_read_v1(file));
    for (char **name = names; *name; name++) {
        struct segment segment;

        if (!segment_parse(*name, &segment))
            continue;
        g_autofree char *again = segment_name(&segment);
        g_assert_cmpstr(again, ==, *name);
        segment.bytes = 40;
        segment.is_damaged = segment.last % 7 == 0;
        g_array_append_val(all, segment);
    }
    g_array_sort(all, segment_compare);
    make_plans(all);
    return 0;
}
