#include "ruby/class.h"

#include <string.h>

#include "ruby/ids.h"
#include "ruby/object.h"

#define MAX_VARIABLES 65536
#define MAX_METHODS   65536
#define VM_HEAD_WORDS 128

struct table {
    uint64_t head[4];
    uint64_t first;
    uint64_t end;
    uint64_t entries;
};

struct table_entry {
    uint64_t hash;
    uint64_t key;
    uint64_t value;
};

#define SHAPE_ID_SHIFT 32
#define SHAPE_VARIABLE 1
struct shape {
    uint64_t edges;
    uint64_t id;
    uint32_t variable_count;
    uint32_t capacity;
    uint8_t type;
    uint32_t parent;
};

// A hidden instance variable: by its ID or, until that is known, by its name.
struct variable {
    uint64_t *id;
    const char *name;
};

static bool variable_matches(const struct ruby *ruby, const struct variable *variable, uint64_t id)
{
    if (!*variable->id && ruby_string_equals(ruby, ruby_id_string(ruby, id), variable->name))
        *variable->id = id;
    return id && *variable->id == id;
}

static bool read_field(const struct ruby *ruby, const struct ruby_object *klass, uint8_t offset,
                       uint64_t *value)
{
    const uint8_t extension = ruby->vm->layout->class_extension;
    const uint64_t base = extension ? klass->words[extension / sizeof(uint64_t)] : klass->address;

    return memory_read(&ruby->memory, base + offset, value, sizeof(*value));
}

static bool search_table(const struct ruby *ruby, uint64_t address, const struct variable *variable,
                         uint64_t *value)
{
    struct table table;

    if (!memory_read(&ruby->memory, address, &table, sizeof(table)))
        return false;
    const size_t count = MIN(table.end, MAX_VARIABLES);
    g_autofree struct table_entry *entries = g_new(struct table_entry, count);
    if (!memory_read(&ruby->memory, table.entries, entries, count * sizeof(*entries)))
        return false;
    for (size_t i = table.first; i < count && !*value; i++) {
        const bool deleted = entries[i].hash == UINT64_MAX;
        if (!deleted && variable_matches(ruby, variable, entries[i].key))
            *value = entries[i].value;
    }
    return true;
}

static bool search_shapes(const struct ruby *ruby, const struct ruby_object *klass, uint64_t values,
                          const struct variable *variable, uint64_t *value)
{
    struct shape shape = {.parent = klass->words[0] >> SHAPE_ID_SHIFT};

    for (size_t i = 0; shape.parent != UINT32_MAX; i++) {
        const uint32_t id = shape.parent;

        // A shape is made after its parent, so anything else is no tree of shapes.
        if (i == MAX_VARIABLES ||
            !memory_read(&ruby->memory, ruby->vm->shapes + id * sizeof(shape), &shape,
                         sizeof(shape)) ||
            (shape.parent >= id && shape.parent != UINT32_MAX))
            return false;
        if (shape.type == SHAPE_VARIABLE && variable_matches(ruby, variable, shape.id))
            return memory_read(&ruby->memory, values + (shape.variable_count - 1) * sizeof(*value),
                               value, sizeof(*value));
    }
    return true;
}

// Leaves 0 in `value` if the class has no such variable.
static bool read_variable(const struct ruby *ruby, const struct ruby_object *klass,
                          const struct variable *variable, uint64_t *value)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    uint64_t storage;

    *value = 0;
    if (!read_field(ruby, klass, layout->class_variables, &storage))
        return false;
    if (!storage)
        return true;
    return layout->class_storage == CLASS_IN_TABLE
               ? search_table(ruby, storage, variable, value)
               : search_shapes(ruby, klass, storage, variable, value);
}

static bool read_attached(const struct ruby *ruby, const struct ruby_object *klass, uint64_t *value)
{
    const struct variable variable = {&ruby->vm->attached_id, "__attached__"};

    if (ruby->vm->layout->class_storage == CLASS_IN_FIELDS)
        return read_field(ruby, klass, ruby->vm->layout->class_attached, value);
    return read_variable(ruby, klass, &variable, value);
}

// Leaves 0 in `value` unless the name is permanent.
static bool read_path(const struct ruby *ruby, const struct ruby_object *klass, uint64_t *value)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct variable variable = {&ruby->vm->class_path_id, "__classpath__"};
    uint8_t permanent;

    if (layout->class_storage != CLASS_IN_FIELDS)
        return read_variable(ruby, klass, &variable, value);
    *value = 0;
    return memory_read(&ruby->memory, klass->address + layout->class_permanent, &permanent, 1) &&
           (!(permanent & 1) || read_field(ruby, klass, layout->class_path, value));
}

// Where the name is a hidden instance variable, such a class has no earlier one.
void ruby_class_set_name_path(const struct ruby_layout *layout, struct walk_layout *walk)
{
    const bool is_field = layout->class_storage == CLASS_IN_FIELDS;
    uint32_t hops = 0;

    if (layout->class_extension)
        walk->name_path[hops++] = layout->class_extension;
    walk->name_path[hops++] = is_field ? layout->class_path : layout->class_variables;
    if (layout->class_storage == CLASS_IN_TABLE) {
        walk->name_path[hops++] = offsetof(struct table, entries);
        walk->name_path[hops++] = offsetof(struct table_entry, value);
    } else if (layout->class_storage == CLASS_IN_SHAPE) {
        walk->name_path[hops++] = 0;
    }
    walk->name_hops = hops;
}

static bool is_module(const struct ruby_object *object)
{
    return walk_type(object) == RUBY_T_CLASS || walk_type(object) == RUBY_T_MODULE;
}

enum class_naming ruby_class_prefix(const struct ruby *ruby, uint64_t klass, char **prefix)
{
    struct ruby_object object;
    uint64_t value;

    if (!ruby_read(ruby, klass, &object) || !is_module(&object))
        return CLASS_UNREADABLE;
    const bool singleton = walk_is_singleton(&ruby->vm->walk, &object);
    if (singleton) {
        if (!read_attached(ruby, &object, &value) ||
            (walk_is_pointer(value) && !ruby_read(ruby, value, &object)))
            return CLASS_UNREADABLE;
        if (!is_module(&object) || walk_is_singleton(&ruby->vm->walk, &object))
            return CLASS_OF_OBJECT;
    }
    if (!read_path(ruby, &object, &value))
        return CLASS_UNREADABLE;
    if (!walk_is_pointer(value))
        return CLASS_ANONYMOUS;

    g_autofree char *name = ruby_string(ruby, value);
    if (!name)
        return CLASS_UNREADABLE;
    if (name[0] == '#') // "#<Module:0x...>::Inner"
        return CLASS_ANONYMOUS;
    *prefix = g_strconcat(name, singleton ? "." : "#", NULL);
    return CLASS_NAMED;
}

char *ruby_class_name(const struct ruby *ruby, uint64_t klass)
{
    g_autofree char *prefix = NULL;

    return ruby_class_prefix(ruby, klass, &prefix) == CLASS_NAMED && g_str_has_suffix(prefix, "#")
               ? g_strndup(prefix, strlen(prefix) - 1)
               : NULL;
}

// Showing one gives it a singleton class of its own.
bool ruby_class_is_unseen(const struct ruby *ruby, uint64_t klass)
{
    struct ruby_object object;
    struct ruby_object meta;
    uint64_t attached;

    if (!ruby_read(ruby, klass, &object) || !walk_is_singleton(&ruby->vm->walk, &object) ||
        !read_attached(ruby, &object, &attached) || !ruby_is(ruby, attached, RUBY_T_CLASS))
        return false;
    return !ruby_read(ruby, object.words[OBJECT_CLASS], &meta) ||
           !walk_is_singleton(&ruby->vm->walk, &meta) || !read_attached(ruby, &meta, &attached) ||
           attached != klass;
}

static bool has_prefix(const struct ruby *ruby, uint64_t klass, const char *name, const char *mark)
{
    g_autofree char *expected = g_strconcat(name, mark, NULL);
    g_autofree char *found = NULL;

    return ruby_class_prefix(ruby, klass, &found) == CLASS_NAMED && g_str_equal(found, expected);
}

static bool proves(const struct ruby *ruby, uint64_t klass, const char *name)
{
    const uint64_t metaclass = memory_word(&ruby->memory, klass + OBJECT_CLASS * sizeof(uint64_t));

    return has_prefix(ruby, klass, name, "#") && has_prefix(ruby, metaclass, name, ".");
}

bool ruby_class_calibrate(const struct ruby *ruby, uint64_t klass, const char *name)
{
    uint64_t words[VM_HEAD_WORDS];

    if (ruby->vm->layout->class_storage != CLASS_IN_SHAPE)
        return proves(ruby, klass, name);

    // The VM points at the list of shapes and then at the root shape, which is the first of them.
    const size_t count = memory_read_words(&ruby->memory, ruby->vm->walk.vm, words, VM_HEAD_WORDS);
    for (size_t i = 1; i < count; i++) {
        ruby->vm->shapes = words[i];
        if (walk_is_pointer(words[i]) && words[i] == words[i - 1] && proves(ruby, klass, name))
            return true;
    }
    return false;
}

static bool read_ancestor(const struct ruby *ruby, uint64_t klass, struct ruby_object *object)
{
    return ruby_read(ruby, klass, object) &&
           (is_module(object) || walk_type(object) == RUBY_T_ICLASS);
}

uint64_t ruby_class_super(const struct ruby *ruby, uint64_t klass)
{
    struct ruby_object object;

    if (!read_ancestor(ruby, klass, &object))
        return 0;
    return object.words[ruby->vm->layout->class_super / sizeof(uint64_t)];
}

uint64_t ruby_class_method(const struct ruby *ruby, uint64_t klass, uint64_t id)
{
    struct ruby_object object;
    struct id_table table;
    uint64_t address;

    if (!read_ancestor(ruby, klass, &object) ||
        !read_field(ruby, &object, ruby->vm->layout->class_methods, &address) ||
        !memory_read(&ruby->memory, address, &table, sizeof(table)) || table.capacity > MAX_METHODS)
        return 0;

    g_autofree struct id_table_item *items = g_new(struct id_table_item, table.capacity);
    if (!memory_read(&ruby->memory, table.items, items, table.capacity * sizeof(*items)))
        return 0;
    for (uint32_t i = 0; i < table.capacity; i++) {
        if (items[i].serial == ruby_id_serial(id))
            return items[i].entry;
    }
    return 0;
}
