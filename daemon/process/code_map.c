#include "process/code_map.h"

#include <stdlib.h>

#include "process/shortage.h"

static int compare_to_mapping(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = item;

    return address < mapping->start ? -1 : address >= mapping->end;
}

static const struct mapping *search(const GArray *mappings, uint64_t address)
{
    if (!mappings)
        return NULL;
    return bsearch(&address, mappings->data, mappings->len, sizeof(struct mapping),
                   compare_to_mapping);
}

static void refresh(struct code_map *map, const struct memory *memory)
{
    const unsigned mark = shortage_mark();
    struct read_work work;

    if (!read_work_begin(&work, memory->account))
        return;

    g_autoptr(GArray) mappings = maps_read(memory->pid, NULL);
    read_work_end(&work);
    map->is_current = !shortage_since(mark);
    if (!mappings || !mappings->len) // as after its exit
        return;
    code_map_clear(map);
    map->mappings = g_steal_pointer(&mappings);
}

const struct mapping *code_map_find(struct code_map *map, const struct memory *memory,
                                    uint64_t address)
{
    if (!map->is_current)
        refresh(map, memory);
    return search(map->mappings, address);
}

bool code_map_is_generated(struct code_map *map, const struct memory *memory, uint64_t address)
{
    return !search(map->mappings, address) && !code_map_find(map, memory, address) &&
           map->mappings && map->is_current;
}

void code_map_invalidate(struct code_map *map)
{
    map->is_current = false;
}

void code_map_inherit(struct code_map *map, const struct code_map *parent)
{
    if (!map->mappings && parent->mappings)
        map->mappings = g_array_ref(parent->mappings);
}

void code_map_clear(struct code_map *map)
{
    g_clear_pointer(&map->mappings, g_array_unref);
}
