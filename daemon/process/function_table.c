#include "process/function_table.h"

#include <dwarf.h>
#include <stdlib.h>

// Both are from the table's own address.
struct function_row {
    int32_t start;
    int32_t entry;
};

// .eh_frame_hdr, in the one encoding that linkers write.
struct search_table {
    uint8_t version;
    uint8_t encodings[3];
    int32_t frames;
    uint32_t count;
    struct function_row rows[];
};

// How an entry in .eh_frame starts, in the encoding that compilers write.
struct entry_head {
    uint32_t length;
    uint32_t common;
    int32_t start; // from its own address
    uint32_t size;
};

bool function_table_read(const struct elf_file *file, struct function_table *table)
{
    Elf_Scn *section = elf_file_find_section(file, ".eh_frame_hdr");
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    const struct search_table *raw = data ? data->d_buf : NULL;

    *table = (struct function_table){0};
    if (!raw ||
        (data->d_size >= offsetof(struct search_table, frames) &&
         ((const uint8_t *)raw)[offsetof(struct search_table, encodings[2])] == DW_EH_PE_omit))
        return true;
    if (data->d_size < sizeof(*raw) || (uintptr_t)raw % sizeof(int32_t) != 0 ||
        raw->encodings[0] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
        raw->encodings[1] != DW_EH_PE_udata4 ||
        raw->encodings[2] != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        raw->count > (data->d_size - sizeof(*raw)) / sizeof(raw->rows[0]))
        return false;
    *table = (struct function_table){raw->rows, raw->count,
                                     elf_file_section(file, ".eh_frame_hdr").start};
    return true;
}

uint64_t function_table_entry(const struct function_table *table, uint32_t index)
{
    return table->address + (uint64_t)table->rows[index].entry;
}

static uint64_t start_of(const struct function_table *table, const struct function_row *row)
{
    return table->address + (uint64_t)row->start;
}

struct row_search {
    const struct function_table *table;
    uint64_t address;
};

// Matches the last function that starts at or below the address.
static int compare_to_row(const void *key, const void *item)
{
    const struct row_search *search = key;
    const struct function_table *table = search->table;
    const struct function_row *row = item;

    if (search->address < start_of(table, row))
        return -1;
    return row + 1 < table->rows + table->count && start_of(table, row + 1) <= search->address;
}

static const struct function_row *find_row(const struct function_table *table, uint64_t address)
{
    const struct row_search search = {table, address};

    return table->count
               ? bsearch(&search, table->rows, table->count, sizeof(*table->rows), compare_to_row)
               : NULL;
}

uint64_t function_table_start(const struct function_table *table, uint64_t address)
{
    const struct function_row *row = find_row(table, address);

    return row ? start_of(table, row) : 0;
}

struct elf_range function_table_range(const struct function_table *table,
                                      const struct elf_file *file, uint64_t address)
{
    const struct function_row *row = find_row(table, address);
    struct entry_head head;

    if (!row)
        return (struct elf_range){0};
    const uint64_t entry = function_table_entry(table, (uint32_t)(row - table->rows));
    const uint64_t start = start_of(table, row);
    if (!elf_file_read(file, entry, &head, sizeof(head)) ||
        entry + offsetof(struct entry_head, start) + (uint64_t)head.start != start ||
        address - start >= head.size)
        return (struct elf_range){0};
    return (struct elf_range){start, head.size};
}
