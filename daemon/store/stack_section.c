#include "store/stack_section.h"

#include <string.h>

#include "format/numbering.h"
#include "store/row_sink.h"

History__Stacks stack_section_encode(const struct stack_tree *tree, const uint32_t *places,
                                     GPtrArray *memory)
{
    const struct stack_node *nodes = stack_tree_nodes(tree);
    const uint32_t count = stack_tree_size(tree) - 1;
    g_auto(numbering_t) frames = numbering_of_pointers();
    g_auto(numbering_t) functions = numbering_of_pointers();
    g_auto(numbering_t) texts = numbering_of_strings();
    History__Stacks stacks = HISTORY__STACKS__INIT;

    NEW_COLUMN(memory, stacks, node_frame, count);
    NEW_COLUMN(memory, stacks, node_rise, count);
    for (uint32_t id = 1; id <= count; id++)
        stacks.node_frame[places[id] - 1] = id;
    for (uint32_t i = 0, depth = 0; i < count; i++) {
        const struct stack_node *node = &nodes[stacks.node_frame[i]];

        stacks.node_frame[i] = numbering_place(&frames, node->frame);
        stacks.node_rise[i] = depth + 1 - node->depth;
        depth = node->depth;
    }

    NEW_COLUMN(memory, stacks, frame_function, frames.items->len);
    NEW_COLUMN(memory, stacks, frame_line, frames.items->len);
    for (guint i = 0; i < frames.items->len; i++) {
        const struct frame *frame = frames.items->pdata[i];

        stacks.frame_function[i] = numbering_place(&functions, frame->function);
        stacks.frame_line[i] = frame->line;
    }

    NEW_COLUMN(memory, stacks, function_name, functions.items->len);
    NEW_COLUMN(memory, stacks, function_file, functions.items->len);
    NEW_COLUMN(memory, stacks, function_line, functions.items->len);
    for (guint i = 0; i < functions.items->len; i++) {
        const struct function *function = functions.items->pdata[i];

        stacks.function_name[i] = numbering_place(&texts, function->name);
        stacks.function_file[i] = numbering_place(&texts, function->file);
        stacks.function_line[i] = function_line(function);
    }
    stacks.text = kept_copy(memory, texts.items->pdata, texts.items->len * sizeof(char *));
    stacks.n_text = texts.items->len;
    return stacks;
}

static bool are_below(const uint32_t *numbers, size_t count, size_t limit)
{
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] >= limit)
            return false;
    }
    return true;
}

bool stack_section_is_sound(const History__Stacks *stacks)
{
    const size_t functions = stacks->n_function_name;
    const size_t frames = stacks->n_frame_function;
    uint32_t depth = 0;

    for (size_t i = 0; i < stacks->n_node_rise; i++) {
        if (stacks->node_rise[i] > depth || depth - stacks->node_rise[i] >= STACK_PATH_MAX_DEPTH)
            return false;
        depth = depth - stacks->node_rise[i] + 1;
    }
    return stacks->n_function_file == functions && stacks->n_function_line == functions &&
           stacks->n_frame_line == frames && stacks->n_node_frame == stacks->n_node_rise &&
           functions <= frames && frames <= stacks->n_node_frame &&
           stacks->n_node_frame <= SECTION_MAX_ITEMS &&
           are_below(stacks->function_name, functions, stacks->n_text) &&
           are_below(stacks->function_file, functions, stacks->n_text) &&
           are_below(stacks->frame_function, frames, functions) &&
           are_below(stacks->node_frame, stacks->n_node_frame, frames);
}

// Many functions can name one long text, and each would get a copy.
bool stack_section_names_fit(const History__Stacks *stacks)
{
    size_t size = 0;

    for (size_t i = 0; i < stacks->n_function_name && size <= SECTION_MAX_UNPACKED; i++)
        size += strlen(stacks->text[stacks->function_name[i]]) +
                strlen(stacks->text[stacks->function_file[i]]);
    return size <= SECTION_MAX_UNPACKED;
}

GPtrArray *stack_section_frames(const History__Stacks *stacks)
{
    g_autoptr(GPtrArray) functions =
        g_ptr_array_new_full((guint)stacks->n_function_name, (GDestroyNotify)function_unref);
    GPtrArray *frames =
        g_ptr_array_new_full((guint)stacks->n_frame_line, (GDestroyNotify)frame_unref);

    for (size_t i = 0; i < stacks->n_function_name; i++) {
        const char *name = stacks->text[stacks->function_name[i]];
        const char *file = stacks->text[stacks->function_file[i]];
        const int32_t line = stacks->function_line[i];

        g_ptr_array_add(functions,
                        (void *)(line ? function_get(name, file, line == FRAME_NO_LINE ? 0 : line)
                                      : function_get_at_zero(name, file)));
    }
    for (size_t i = 0; i < stacks->n_frame_line; i++)
        g_ptr_array_add(frames, (void *)frame_get(functions->pdata[stacks->frame_function[i]],
                                                  stacks->frame_line[i]));
    return frames;
}
