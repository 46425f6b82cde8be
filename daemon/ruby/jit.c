// A JIT's own variables have no symbols in many builds. But Ruby names the JIT in the constant
// RUBY_DESCRIPTION, and defines that anew when one is enabled at run time.
#include "ruby/jit.h"

#include <string.h>

#include "ruby/ids.h"
#include "ruby/object.h"

#define WORD         sizeof(uint64_t)
#define CLASS_WORDS  10 // among which a class has its table of constants
#define MAX_CAPACITY 65536
#define MAX_PROBES   64
// Object has about 120 constants when Ruby has booted, and later ones mostly have later IDs.
#define MAX_CANDIDATES 300

static bool read_table(const struct ruby *ruby, uint64_t field, struct id_table *table)
{
    const uint64_t address = memory_word(&ruby->memory, field);

    return walk_is_pointer(address) && memory_read(&ruby->memory, address, table, sizeof(*table)) &&
           table->capacity && table->capacity <= MAX_CAPACITY &&
           !(table->capacity & (table->capacity - 1)) && table->counts[0] <= table->capacity;
}

// The value of the constant with that serial number, if it is a string.
static char *read_constant(const struct ruby *ruby, uint64_t field, uint32_t serial)
{
    struct id_table table;
    struct id_table_item item;

    if (!read_table(ruby, field, &table))
        return NULL;
    for (uint32_t step = 1, place = serial; step <= MAX_PROBES; place += step++) {
        if (!memory_read(&ruby->memory, table.items + (place % table.capacity) * sizeof(item),
                         &item, sizeof(item)))
            return NULL;
        if (item.serial == serial)
            return ruby_string(ruby, memory_word(&ruby->memory, item.entry + WORD));
        if (!item.collided)
            return NULL;
    }
    return NULL;
}

static int earliest_first(const void *left, const void *right)
{
    // Empty places, which have 0, wrap round to the end.
    const uint32_t a = ((const struct id_table_item *)left)->serial - 1;
    const uint32_t b = ((const struct id_table_item *)right)->serial - 1;

    return (a > b) - (a < b);
}

// Its serial number, or 0 if the field leads to no table that has it.
static uint32_t find_description(const struct ruby *ruby, uint64_t field)
{
    struct id_table table;

    if (!read_table(ruby, field, &table))
        return 0;

    g_autofree struct id_table_item *items = g_new(struct id_table_item, table.capacity);
    if (!memory_read(&ruby->memory, table.items, items, table.capacity * sizeof(*items)))
        return 0;
    qsort(items, table.capacity, sizeof(*items), earliest_first);
    for (size_t i = 0; i < MIN(table.capacity, MAX_CANDIDATES) && items[i].serial; i++) {
        const uint64_t id = (uint64_t)items[i].serial << RUBY_ID_SCOPE_BITS;

        if (ruby_string_equals(ruby, ruby_id_string(ruby, id), "RUBY_DESCRIPTION"))
            return items[i].serial;
    }
    return 0;
}

// The VM's own object is a RubyVM, whose superclass is Object.
static void search_description(const struct ruby *ruby)
{
    const struct memory *memory = &ruby->memory;
    struct ruby_vm *vm = ruby->vm;
    const uint64_t vm_class =
        memory_word(memory, memory_word(memory, vm->walk.vm) + OBJECT_CLASS * WORD);
    const uint64_t object = memory_word(memory, vm_class + vm->layout->class_super);
    const uint64_t fields = vm->layout->class_extension
                                ? memory_word(memory, object + vm->layout->class_extension)
                                : object;

    for (size_t i = 0; i < CLASS_WORDS && !vm->description_serial; i++) {
        vm->object_constants = fields + i * WORD;
        vm->description_serial = find_description(ruby, vm->object_constants);
    }
}

const char *ruby_jit_name(const struct ruby *ruby)
{
    const struct ruby_vm *vm = ruby->vm;

    if (!vm->description_serial)
        search_description(ruby);

    g_autofree char *description =
        vm->description_serial ? read_constant(ruby, vm->object_constants, vm->description_serial)
                               : NULL;
    g_autofree char *start = g_strdup_printf("ruby %u.%u.", vm->version.major, vm->version.minor);
    if (!description || !g_str_has_prefix(description, start))
        return NULL;
    if (strstr(description, " +YJIT"))
        return "yjit";
    if (strstr(description, " +ZJIT"))
        return "zjit";
    if (strstr(description, " +RJIT"))
        return "rjit";
    // MJIT is named there even if it failed to start, as it does without its header file.
    return strstr(description, "JIT") ? NULL : "none";
}
