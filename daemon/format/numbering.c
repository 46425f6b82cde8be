#include "format/numbering.h"

struct numbering numbering_of_pointers(void)
{
    return (struct numbering){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
}

struct numbering numbering_of_strings(void)
{
    return (struct numbering){g_ptr_array_new(), g_hash_table_new(g_str_hash, g_str_equal)};
}

void numbering_clear(struct numbering *numbering)
{
    g_clear_pointer(&numbering->items, g_ptr_array_unref);
    g_clear_pointer(&numbering->places, g_hash_table_unref);
}

uint32_t numbering_place(const struct numbering *numbering, const void *item)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(numbering->places, item));

    if (known)
        return known - 1;
    g_ptr_array_add(numbering->items, (void *)item);
    g_hash_table_insert(numbering->places, (void *)item, GUINT_TO_POINTER(numbering->items->len));
    return numbering->items->len - 1;
}
