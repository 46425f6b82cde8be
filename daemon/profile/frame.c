#include "profile/frame.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"
#include "profile/intern.h"

static guint function_hash(const void *value)
{
    const struct function *function = value;

    return (g_str_hash(function->name) * 31 + g_str_hash(function->file)) * 31 +
           (guint)function->first_line;
}

static bool native_equal(const struct native_file *a, const struct native_file *b)
{
    return a == b || (a && b && a->start == b->start && a->limit == b->limit &&
                      a->offset == b->offset && g_str_equal(a->build_id, b->build_id));
}

static gboolean function_equal(const void *left, const void *right)
{
    const struct function *a = left;
    const struct function *b = right;

    return function_line(a) == function_line(b) && g_str_equal(a->name, b->name) &&
           g_str_equal(a->file, b->file) && native_equal(a->native, b->native);
}

// One allocation: the struct, its native file if it has one, then the strings.
static void *function_copy(const void *value)
{
    const struct function *function = value;
    const size_t native_size =
        function->native ? sizeof(*function->native) + strlen(function->native->build_id) + 1 : 0;
    struct function *copy = intern_alloc(sizeof(*copy) + native_size + strlen(function->name) + 1 +
                                         strlen(function->file) + 1);
    char *strings = (char *)(copy + 1);

    copy->native = NULL;
    if (function->native) {
        struct native_file *native = (struct native_file *)(copy + 1);

        strings += sizeof(*native);
        *native = *function->native;
        native->build_id = text_pack(&strings, function->native->build_id);
        copy->native = native;
    }
    copy->name = text_pack(&strings, function->name);
    copy->file = text_pack(&strings, function->file);
    copy->first_line = function->first_line;
    copy->begins_at_zero = function->begins_at_zero;
    return copy;
}

static struct intern_table functions = {
    .hash = function_hash,
    .equal = function_equal,
    .copy = function_copy,
};

static const struct function *get_function(struct function wanted)
{
    g_autofree char *mended_name = text_mend_utf8(wanted.name);
    g_autofree char *mended_file = text_mend_utf8(wanted.file);

    wanted.name = mended_name ? mended_name : wanted.name;
    wanted.file = mended_file ? mended_file : wanted.file;
    return intern_get(&functions, &wanted);
}

const struct function *function_get(const char *name, const char *file, int32_t first_line)
{
    return get_function((struct function){.name = name, .file = file, .first_line = first_line});
}

const struct function *function_get_at_zero(const char *name, const char *file)
{
    return get_function((struct function){.name = name, .file = file, .begins_at_zero = true});
}

int32_t function_line(const struct function *function)
{
    return function->first_line || function->begins_at_zero ? function->first_line : FRAME_NO_LINE;
}

int32_t frame_line(const struct frame *frame)
{
    const bool reaches_zero = frame->function->first_line < 0 || frame->function->begins_at_zero;

    return frame->line || reaches_zero ? frame->line : FRAME_NO_LINE;
}

void function_unref(const struct function *function)
{
    intern_unref(&functions, function);
}

static guint frame_hash(const void *value)
{
    const struct frame *frame = value;

    return g_direct_hash(frame->function) * 31 + (guint)frame->line + (guint)frame->address;
}

static gboolean frame_equal(const void *left, const void *right)
{
    const struct frame *a = left;
    const struct frame *b = right;

    return a->function == b->function && a->line == b->line && a->address == b->address;
}

static void *frame_copy(const void *value)
{
    const struct frame *frame = value;
    struct frame *copy = intern_alloc(sizeof(*copy));

    copy->function = intern_ref(frame->function);
    copy->line = frame->line;
    copy->address = frame->address;
    return copy;
}

static void frame_clear(void *value)
{
    const struct frame *frame = value;

    function_unref(frame->function);
}

static struct intern_table frames = {
    .hash = frame_hash,
    .equal = frame_equal,
    .copy = frame_copy,
    .clear = frame_clear,
};

const struct frame *frame_get(const struct function *function, int32_t line)
{
    return intern_get(&frames, &(struct frame){.function = function, .line = line});
}

const struct frame *frame_get_native(const char *name, const char *path,
                                     const struct native_file *file, uint64_t address)
{
    const struct function *function =
        get_function((struct function){.name = name, .file = path, .native = file});
    const struct frame *frame =
        intern_get(&frames, &(struct frame){.function = function, .address = address});

    function_unref(function);
    return frame;
}

const struct frame *frame_get_marker(const char *name)
{
    const struct function *function = function_get(name, "", 0);
    const struct frame *frame = frame_get(function, 0);

    function_unref(function);
    return frame;
}

const struct frame *frame_ref(const struct frame *frame)
{
    return intern_ref(frame);
}

void frame_unref(const struct frame *frame)
{
    intern_unref(&frames, frame);
}

size_t frames_in_use(void)
{
    return intern_count(&frames);
}

const struct frame **frames_under(const struct frame *leaf, const struct frame *const *stack,
                                  uint32_t depth)
{
    const struct frame **all = g_new(const struct frame *, (size_t)depth + 1);

    all[0] = leaf;
    memcpy(all + 1, stack, depth * sizeof(const struct frame *));
    return all;
}

const char *method_of_block(const char *name)
{
    static const char *const starts[] = {"block in ", "block (", "rescue in ", "ensure in "};

    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        if (g_str_has_prefix(name, starts[i]) && strstr(name, " in "))
            return method_of_block(strstr(name, " in ") + strlen(" in "));
    }
    return name;
}
