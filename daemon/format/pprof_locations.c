#include "format/pprof_locations.h"

#include <inttypes.h>
#include <string.h>

#define MAX_INLINED 256

struct pprof_locations {
    const struct pprof_message *message;
    // By id, the messages, and then the frames:
    GHashTable *mappings;
    GHashTable *functions;
    GHashTable *locations;
    GHashTable *frames;
    // The same frames, for ids that count from 1, as nearly every writer's do.
    const GPtrArray **dense;
    size_t dense_count;
};

static void *key_of(uint64_t id)
{
    return GSIZE_TO_POINTER(id);
}

struct pprof_locations *pprof_locations_new(const struct pprof_message *message)
{
    const Pprof__Profile *profile = pprof_message_profile(message);
    struct pprof_locations *self = g_new(struct pprof_locations, 1);

    *self = (struct pprof_locations){
        .message = message,
        .mappings = g_hash_table_new(NULL, NULL),
        .functions = g_hash_table_new(NULL, NULL),
        .locations = g_hash_table_new(NULL, NULL),
        .frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .dense = g_new0(const GPtrArray *, profile->n_location + 1),
        .dense_count = profile->n_location + 1,
    };
    for (size_t i = 0; i < profile->n_mapping; i++)
        g_hash_table_insert(self->mappings, key_of(profile->mapping[i]->id), profile->mapping[i]);
    for (size_t i = 0; i < profile->n_function; i++)
        g_hash_table_insert(self->functions, key_of(profile->function[i]->id),
                            profile->function[i]);
    for (size_t i = 0; i < profile->n_location; i++)
        g_hash_table_insert(self->locations, key_of(profile->location[i]->id),
                            profile->location[i]);
    return self;
}

void pprof_locations_free(struct pprof_locations *locations)
{
    g_hash_table_unref(locations->mappings);
    g_hash_table_unref(locations->functions);
    g_hash_table_unref(locations->locations);
    g_hash_table_unref(locations->frames);
    g_free(locations->dense);
    g_free(locations);
}

static int32_t line_number(int64_t line)
{
    return line > INT32_MIN && line <= INT32_MAX ? (int32_t)line : 0;
}

// We give a native function its mapping's path for a file. NULL for any other.
static const struct frame *native_frame(const struct pprof_locations *self,
                                        const Pprof__Location *location, const char *name,
                                        int64_t file)
{
    const Pprof__Mapping *mapping =
        g_hash_table_lookup(self->mappings, key_of(location->mapping_id));

    if (!mapping || !mapping->memory_limit || !file || mapping->filename != file)
        return NULL;

    g_autofree char *build_id =
        g_utf8_make_valid(pprof_message_text(self->message, mapping->build_id), -1);
    return frame_get_native(name, pprof_message_text(self->message, file),
                            &(struct native_file){build_id, mapping->memory_start,
                                                  mapping->memory_limit, mapping->file_offset},
                            location->address);
}

static bool begins_at_zero(const struct pprof_locations *self, const Pprof__Location *location)
{
    const Pprof__Mapping *mapping =
        g_hash_table_lookup(self->mappings, key_of(location->mapping_id));

    return mapping &&
           g_str_equal(pprof_message_text(self->message, mapping->filename), PPROF_ZERO_MAPPING);
}

static const struct frame *frame_of_line(const struct pprof_locations *self,
                                         const Pprof__Location *location, const Pprof__Line *line)
{
    const Pprof__Function *message =
        g_hash_table_lookup(self->functions, key_of(line->function_id));

    if (!message)
        return frame_get_marker(FRAME_UNKNOWN);

    const char *name =
        pprof_message_text(self->message, message->name ? message->name : message->system_name);
    if (g_str_has_prefix(name, PPROF_NAME_GUARD))
        name += strlen(PPROF_NAME_GUARD);

    const struct frame *native = native_frame(self, location, name, message->filename);
    if (native)
        return native;

    const char *file = pprof_message_text(self->message, message->filename);
    const char *shown = *name ? name : FRAME_UNKNOWN;
    const struct function *function =
        !message->start_line && begins_at_zero(self, location)
            ? function_get_at_zero(shown, file)
            : function_get(shown, file, line_number(message->start_line));
    const struct frame *frame = frame_get(function, line_number(line->line));
    function_unref(function);
    return frame;
}

static const struct frame *frame_of_address(const struct pprof_locations *self,
                                            const Pprof__Location *location)
{
    const Pprof__Mapping *mapping =
        g_hash_table_lookup(self->mappings, key_of(location->mapping_id));
    const char *path = mapping ? pprof_message_text(self->message, mapping->filename) : "";
    g_autofree char *library = g_path_get_basename(path);
    g_autofree char *name =
        mapping && *path
            ? g_strdup_printf("%s+0x%" PRIx64, library,
                              location->address - mapping->memory_start + mapping->file_offset)
            : g_strdup_printf("0x%" PRIx64, location->address);

    return frame_get_marker(name);
}

__attribute__((noinline)) static const GPtrArray *find_frames(struct pprof_locations *locations,
                                                              uint64_t id)
{
    GPtrArray *frames = g_hash_table_lookup(locations->frames, key_of(id));

    if (frames)
        return frames;

    const Pprof__Location *location = g_hash_table_lookup(locations->locations, key_of(id));
    if (!location)
        return NULL;
    frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    for (size_t i = 0; i < MIN(location->n_line, MAX_INLINED); i++)
        g_ptr_array_add(frames, (void *)frame_of_line(locations, location, location->line[i]));
    if (location->n_line == 0)
        g_ptr_array_add(frames, (void *)frame_of_address(locations, location));
    g_hash_table_insert(locations->frames, key_of(id), frames);
    return frames;
}

const GPtrArray *pprof_locations_get(struct pprof_locations *locations, uint64_t id)
{
    if (id >= locations->dense_count)
        return find_frames(locations, id);
    if (!locations->dense[id])
        locations->dense[id] = find_frames(locations, id);
    return locations->dense[id];
}
