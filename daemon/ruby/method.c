#include "ruby/method.h"

#include "ruby/class.h"
#include "ruby/object.h"

#define CREF_CLASS    2
#define MAX_ANCESTORS 256

// The first of `klass` and its ancestors to have the definition under its original name, or 0.
// `has_name` is set if `klass` itself has some method of that name.
static uint64_t find_definer(const struct ruby *ruby, uint64_t klass, uint64_t definition,
                             uint64_t id, bool *has_name)
{
    const uint64_t start = klass;
    struct ruby_object entry;

    for (int i = 0; klass && i < MAX_ANCESTORS; i++, klass = ruby_class_super(ruby, klass)) {
        if (!ruby_read_imemo(ruby, ruby_class_method(ruby, klass, id), RUBY_IMEMO_ENTRY, &entry))
            continue;
        if (entry.words[ENTRY_DEFINITION] == definition)
            return entry.words[ENTRY_OWNER];
        if (has_name && entry.words[ENTRY_OWNER] == start)
            *has_name = true;
    }
    return 0;
}

// The entry of an alias or a copy has the class that made it, and the definition has the original
// name. Ruby's backtrace pairs the two, though that class may have no method of that name.
static void trace_alias(const struct ruby *ruby, const struct ruby_object *entry,
                        const __u64 definition[DEFINITION_WORDS], struct ruby_method *method)
{
    const uint64_t address = entry->words[ENTRY_DEFINITION];
    struct ruby_object cref;
    bool has_name = false;
    uint64_t lexical = 0;

    if (method->type == METHOD_RUBY &&
        ruby_read_imemo(ruby, definition[DEFINITION_CREF], RUBY_IMEMO_CREF, &cref))
        lexical = cref.words[CREF_CLASS];

    uint64_t definer = find_definer(ruby, method->owner, address, method->id, &has_name);
    if (!definer && lexical)
        definer = find_definer(ruby, lexical, address, method->id, NULL);
    if (!definer && lexical) // `def self.name`
        definer = find_definer(
            ruby, memory_word(&ruby->memory, lexical + OBJECT_CLASS * sizeof(uint64_t)), address,
            method->id, NULL);
    if (definer) {
        method->owner = definer;
    } else if (!has_name) { // else it was redefined in place, as alias chains do
        method->id = entry->words[ENTRY_CALLED_ID];
        method->is_original = false;
    }
}

static bool read_entry(const struct ruby *ruby, uint64_t entry, struct ruby_object *object,
                       __u64 definition[DEFINITION_WORDS])
{
    return ruby_read_imemo(ruby, entry, RUBY_IMEMO_ENTRY, object) &&
           walk_definition(&ruby->memory, &ruby->vm->walk, object, definition);
}

bool ruby_method_read(const struct ruby *ruby, uint64_t entry, struct ruby_method *method)
{
    struct ruby_object object;
    __u64 definition[DEFINITION_WORDS];

    if (!read_entry(ruby, entry, &object, definition))
        return false;
    // Refining a method changes its entry in place, under the frames and closures that hold it.
    if ((definition[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK) == METHOD_REFINED &&
        !read_entry(ruby, definition[DEFINITION_REFINED_ENTRY], &object, definition))
        return false;
    *method = (struct ruby_method){
        .type = definition[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK,
        .iseq = definition[DEFINITION_ISEQ],
        .owner = object.words[ENTRY_OWNER],
        .entry_owner = object.words[ENTRY_OWNER],
        .id = definition[DEFINITION_ORIGINAL_ID],
        .definition = object.words[ENTRY_DEFINITION],
        .serial = definition[DEFINITION_SERIAL],
        .is_original = true,
    };
    if (object.words[ENTRY_CALLED_ID] != method->id)
        trace_alias(ruby, &object, definition, method);
    return true;
}
