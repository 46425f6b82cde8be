#include "format/pprof_text_limit.h"

#include <string.h>

#include "base/error.h"

#define MAX_MIB   512
#define MAX_BYTES ((size_t)MAX_MIB << 20)
#define TOO_LARGE(subject)                                                                         \
    "it is too large: its " subject " would take over " G_STRINGIFY(MAX_MIB) " MiB"

struct sizes {
    size_t *of_strings;
    size_t string_count;
    // By id:
    GHashTable *of_functions;
    GHashTable *of_mappings;
};

static size_t string_size(const struct sizes *sizes, int64_t index)
{
    return (uint64_t)index < sizes->string_count ? sizes->of_strings[index] : 0;
}

static void note_size(const struct sizes *sizes, GHashTable *table, uint64_t id, int64_t first,
                      int64_t second)
{
    g_hash_table_insert(table, GSIZE_TO_POINTER(id),
                        GSIZE_TO_POINTER(string_size(sizes, first) + string_size(sizes, second)));
}

static size_t size_by_id(GHashTable *table, uint64_t id)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table, GSIZE_TO_POINTER(id)));
}

// A location without lines is named after its mapping, and a native function has its build id.
static bool are_locations_within_limit(const Pprof__Profile *profile, const struct sizes *sizes)
{
    size_t sum = 0;

    for (size_t i = 0; i < profile->n_location && sum <= MAX_BYTES; i++) {
        const Pprof__Location *location = profile->location[i];

        sum += size_by_id(sizes->of_mappings, location->mapping_id) * MAX(location->n_line, 1);
        for (size_t j = 0; j < location->n_line; j++)
            sum += size_by_id(sizes->of_functions, location->line[j]->function_id);
    }
    return sum <= MAX_BYTES;
}

bool pprof_text_limit_check_names(const struct pprof_message *message, GError **error)
{
    const Pprof__Profile *profile = pprof_message_profile(message);
    g_autofree size_t *of_strings = g_new(size_t, profile->n_string_table);
    g_autoptr(GHashTable) of_functions = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) of_mappings = g_hash_table_new(NULL, NULL);
    const struct sizes sizes = {of_strings, profile->n_string_table, of_functions, of_mappings};

    for (size_t i = 0; i < profile->n_string_table; i++)
        of_strings[i] = strlen(profile->string_table[i]);
    for (size_t i = 0; i < profile->n_function; i++) {
        const Pprof__Function *function = profile->function[i];

        note_size(&sizes, of_functions, function->id,
                  function->name ? function->name : function->system_name, function->filename);
    }
    for (size_t i = 0; i < profile->n_mapping; i++)
        note_size(&sizes, of_mappings, profile->mapping[i]->id, profile->mapping[i]->filename,
                  profile->mapping[i]->build_id);
    if (are_locations_within_limit(profile, &sizes))
        return true;
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED,
                        TOO_LARGE("functions' names and files"));
    return false;
}

const char *pprof_text_limit_add_labels(size_t *sum, const struct pprof_message *message,
                                        const Pprof__Sample *sample)
{
    for (size_t i = 0; i < sample->n_label && *sum <= MAX_BYTES; i++)
        *sum += strlen(pprof_message_text(message, sample->label[i]->key)) +
                strlen(pprof_message_text(message, sample->label[i]->str));
    return *sum <= MAX_BYTES ? NULL : TOO_LARGE("labels");
}
