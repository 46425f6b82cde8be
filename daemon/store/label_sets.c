#include "store/label_sets.h"

#include <string.h>

#include "format/numbering.h"

#define MAX_SETS (1U << 17)
#define MAX_TEXT ((size_t)256 << 20) // many sets can name one long text, and each gets a copy

History__LabelSets label_sets_encode(const GPtrArray *sets, GPtrArray *memory)
{
    g_auto(numbering_t) texts = numbering_of_strings();
    History__LabelSets message = HISTORY__LABEL_SETS__INIT;
    size_t count = 0;

    NEW_COLUMN(memory, message, set_size, sets->len);
    for (guint i = 0; i < sets->len; i++)
        count += message.set_size[i] = (uint32_t)((const struct labels *)sets->pdata[i])->count;
    NEW_COLUMN(memory, message, label_key, count);
    NEW_COLUMN(memory, message, label_value, count);
    count = 0;
    for (guint i = 0; i < sets->len; i++) {
        const struct labels *labels = sets->pdata[i];

        for (size_t j = 0; j < labels->count; j++, count++) {
            message.label_key[count] = numbering_place(&texts, labels->items[j].key);
            message.label_value[count] = numbering_place(&texts, labels->items[j].value);
        }
    }
    message.text = (char **)g_ptr_array_steal(texts.items, &message.n_text);
    g_ptr_array_add(memory, message.text);
    return message;
}

bool label_sets_are_sound(const History__LabelSets *sets)
{
    size_t labels = 0;
    size_t size = 0;

    for (size_t i = 0; i < sets->n_set_size; i++) {
        if (sets->set_size[i] > LABEL_SETS_MAX_SIZE)
            return false;
        labels += sets->set_size[i];
    }
    if (sets->n_set_size > MAX_SETS || sets->n_label_key != labels || sets->n_label_value != labels)
        return false;
    for (size_t i = 0; i < labels && size <= MAX_TEXT; i++) {
        if (MAX(sets->label_key[i], sets->label_value[i]) >= sets->n_text)
            return false;
        size += strlen(sets->text[sets->label_key[i]]) + strlen(sets->text[sets->label_value[i]]);
    }
    return size <= MAX_TEXT;
}

struct labels label_sets_next(struct label_sets_cursor *cursor)
{
    const History__LabelSets *sets = cursor->sets;
    const uint32_t size = sets->set_size[cursor->set++];

    for (uint32_t i = 0; i < size; i++, cursor->label++)
        cursor->items[i] = (struct label){sets->text[sets->label_key[cursor->label]],
                                          sets->text[sets->label_value[cursor->label]]};
    return (struct labels){size, cursor->items};
}

bool label_sets_are_utf8(const History__LabelSets *sets)
{
    for (size_t i = 0; i < sets->n_text; i++) {
        if (!g_utf8_validate(sets->text[i], -1, NULL))
            return false;
    }
    return true;
}
