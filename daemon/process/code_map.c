#include "process/code_map.h"

#include "process/maps.h"

struct code_range {
    uint64_t start;
    uint64_t end;
};

static bool contains(const struct code_map *map, uint64_t address)
{
    for (guint i = 0; map->ranges && i < map->ranges->len; i++) {
        const struct code_range *range = &g_array_index(map->ranges, struct code_range, i);
        if (address >= range->start && address < range->end)
            return true;
    }
    return false;
}

static void refresh(struct code_map *map, pid_t pid)
{
    g_autoptr(GArray) mappings = maps_read(pid, NULL);

    map->is_current = true;
    if (!mappings || !mappings->len) // it has exited
        return;
    g_clear_pointer(&map->ranges, g_array_unref);
    map->ranges = g_array_sized_new(FALSE, FALSE, sizeof(struct code_range), mappings->len);
    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        const struct code_range range = {mapping->start, mapping->end};
        g_array_append_val(map->ranges, range);
    }
}

bool code_map_is_generated(struct code_map *map, pid_t pid, uint64_t address)
{
    if (contains(map, address))
        return false;
    if (map->is_current)
        return map->ranges != NULL;
    refresh(map, pid);
    return map->ranges && !contains(map, address);
}

void code_map_invalidate(struct code_map *map)
{
    map->is_current = false;
}

void code_map_inherit(struct code_map *map, const struct code_map *parent)
{
    if (!map->ranges && parent->ranges)
        map->ranges = g_array_ref(parent->ranges);
}

void code_map_clear(struct code_map *map)
{
    g_clear_pointer(&map->ranges, g_array_unref);
}
