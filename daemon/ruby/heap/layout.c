#include "ruby/heap/layout.h"

#include <glib.h>

// clang-format off
static const char *const older_imemos[16] = {
    "env", "cref", "svar", "throw_data", "ifunc", "memo", "ment", "iseq", "tmpbuf", "ast",
    "parser_strterm", "callinfo", "callcache", "constcache",
};
static const char *const newer_imemos[16] = {
    "env", "cref", "svar", "throw_data", "ifunc", "memo", "ment", "iseq", "tmpbuf", "cvar_entry",
    "callinfo", "callcache", "constcache", "fields",
};

static const struct heap_objects_layout layouts[] = {
    {
        .major = 2, .minor = 7,
        .page_list = 128, .bitmaps = {.flags = 8, .unprotected = 56, .words = 7},
        .undefined = 0x34, .shared_flag = 1 << 14, .struct_mask = 3, .imemo_names = older_imemos,
        .variables = VARIABLES_BY_CLASS,
        .class_variables = 8, .class_constants = 24, .extension_words = 12,
        .body = {.size = 288, .locals = 152, .catches = 160, .caches = 184, .counts = 232,
                 .cache_counts = 1, .cache_words = 3, .call_words = 10},
        .context = {.storage = 64, .values = 152, .machine = 152},
    },
    {
        .major = 3, .minor = 0,
        .page_list = 128, .bitmaps = {.flags = 8, .unprotected = 56, .words = 7},
        .undefined = 0x34, .shared_flag = 1 << 14, .struct_mask = 3, .imemo_names = older_imemos,
        .call_cache = 12, .variables = VARIABLES_BY_CLASS, .indexes_by_entry = true,
        .class_variables = 8, .class_constants = 24, .extension_words = 13,
        .body = {.size = 288, .locals = 152, .catches = 160, .caches = 184, .counts = 232,
                 .cache_counts = 1, .cache_words = 2, .call_words = 2},
        .context = {.storage = 64, .values = 152, .machine = 152},
    },
    {
        .major = 3, .minor = 1,
        .page_list = 128, .bitmaps = {.flags = 12, .unprotected = 64, .words = 7},
        .undefined = 0x34, .shared_flag = 1 << 14, .struct_mask = 3, .imemo_names = older_imemos,
        .call_cache = 12, .variables = VARIABLES_BY_CLASS, .indexes_by_entry = true,
        .class_variables = 8, .class_constants = 24, .extension_words = 14, .class_subclasses = 56,
        .body = {.size = 312, .locals = 152, .catches = 160, .caches = 184, .counts = 240,
                 .cache_counts = 1, .cache_words = 2, .call_words = 2},
        .context = {.storage = 56, .values = 144, .machine = 144},
    },
    {
        .major = 3, .minor = 2,
        .page_list = 128, .bitmaps = {.flags = 8, .unprotected = 64, .words = 26},
        .undefined = 0x24, .shared_flag = 1 << 14, .struct_mask = 3, .imemo_names = older_imemos,
        .call_cache = 12, .variables = VARIABLES_BY_SHAPE,
        .shape = {.size = 32, .parent = 28, .count = 16, .count_size = 4, .type = 24, .complex_type = 6},
        .class_variables = 32, .class_constants = 40, .class_subclasses = 88,
        .body = {.size = 312, .locals = 144, .catches = 152, .caches = 176, .counts = 232,
                 .cache_counts = 4, .cache_words = 2, .call_words = 2},
        .context = {.storage = 56, .values = 152, .machine = 152},
    },
    {
        .major = 3, .minor = 3,
        .page_list = 128, .bitmaps = {.flags = 12, .unprotected = 64, .words = 26, .ages = 1312},
        .undefined = 0x24, .shared_flag = 1 << 14, .struct_mask = 127, .imemo_names = older_imemos,
        .embeds_tables = true, .call_cache = 12, .variables = VARIABLES_BY_SHAPE,
        .shape = {.size = 40, .parent = 28, .count = 16, .count_size = 4, .type = 24, .complex_type = 4},
        .class_variables = 32, .class_constants = 40, .class_subclasses = 88,
        .body = {.size = 344, .locals = 144, .catches = 152, .caches = 176, .counts = 232,
                 .cache_counts = 4, .cache_words = 2, .call_words = 2},
        .context = {.storage = 56, .values = 152, .machine = 152},
    },
    {
        .major = 3, .minor = 4,
        .page_list = 120, .page_list_has_size = true,
        .bitmaps = {.flags = 12, .unprotected = 72, .words = 26, .ages = 1320},
        .undefined = 0x24, .shared_flag = 1 << 12, .struct_mask = 127, .imemo_names = older_imemos,
        .embeds_tables = true, .call_cache = 12, .variables = VARIABLES_BY_SHAPE,
        .shape = {.size = 40, .parent = 28, .count = 16, .count_size = 4, .type = 24, .complex_type = 4},
        .class_variables = 32, .class_constants = 40, .class_subclasses = 88,
        .body = {.size = 352, .locals = 144, .catches = 152, .caches = 176, .counts = 232,
                 .cache_counts = 4, .cache_words = 2, .call_words = 2},
        .context = {.storage = 56, .values = 144, .machine = 144},
    },
    {
        .major = 4, .minor = 0,
        .page_list = 120, .page_list_has_size = true,
        .bitmaps = {.flags = 12, .unprotected = 72, .words = 26, .ages = 1320},
        .undefined = 0x24, .shared_flag = 1 << 12, .struct_mask = 127, .imemo_names = newer_imemos,
        .embeds_tables = true, .flags_typed_data = true, .call_cache = 11, .fields = 13,
        .variables = VARIABLES_IN_FIELDS,
        .shape = {.size = 40, .parent = 24, .count = 28, .count_size = 2, .type = 32},
        .class_variables = 40, .class_constants = 56, .class_subclasses = 96,
        .body = {.size = 360, .locals = 144, .catches = 160, .caches = 184, .counts = 240,
                 .cache_counts = 4, .cache_words = 2, .call_words = 2},
        .context = {.storage = 72, .values = 160, .machine = 176},
    },
};
// clang-format on

const struct heap_objects_layout *heap_layout_find(const struct ruby_version *version)
{
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        if (layouts[i].major == version->major && layouts[i].minor == version->minor)
            return &layouts[i];
    }
    return NULL;
}
