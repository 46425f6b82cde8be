#include "inspect/heap/kinds.h"

#include "ruby/class.h"
#include "ruby/heap/size.h"
#include "ruby/object.h"

#define RECENT_KINDS   1024
#define MAX_EXTENSIONS 4096 // singleton classes and modules between an object and its class
#define NAMING_COST    4096 // of the reader's allowance

enum variety {
    VARIETY_PLAIN = 0, // internal objects have their kind in its place
    VARIETY_SINGLETON,
    VARIETY_UNSEEN,
};

struct kind_key {
    uint64_t klass;
    const char *detail;
    uint32_t type;
    uint32_t variety;
};

struct object_kinds {
    struct heap_reader *reader;
    struct data_types *types;
    GArray *all;        // of struct object_kind
    GHashTable *by_key; // each one's number + 1
    struct recent_kind {
        struct kind_key key; // with the class as the object has it
        uint32_t number;
    } recent[RECENT_KINDS];
};

static guint hash_key(const void *item)
{
    const struct kind_key *key = item;

    return (guint)((key->klass + key->type + (key->variety << 5)) * UINT64_C(0x9e3779b97f4a7c15) >>
                   32);
}

static gboolean are_equal(const void *left, const void *right)
{
    const struct kind_key *a = left;
    const struct kind_key *b = right;

    return a->klass == b->klass && a->type == b->type && a->variety == b->variety &&
           a->detail == b->detail;
}

static void clear_kind(void *item)
{
    frame_unref(((struct object_kind *)item)->name);
}

struct object_kinds *object_kinds_new(struct heap_reader *reader, struct data_types *types)
{
    struct object_kinds *kinds = g_new0(struct object_kinds, 1);

    kinds->reader = reader;
    kinds->types = types;
    kinds->all = g_array_new(FALSE, FALSE, sizeof(struct object_kind));
    kinds->by_key = g_hash_table_new_full(hash_key, are_equal, g_free, NULL);
    g_array_set_clear_func(kinds->all, clear_kind);
    return kinds;
}

void object_kinds_free(struct object_kinds *kinds)
{
    if (!kinds)
        return;
    g_array_unref(kinds->all);
    g_hash_table_unref(kinds->by_key);
    g_free(kinds);
}

// 0 if it leads to no class.
static uint64_t real_class(struct heap_reader *reader, uint64_t klass)
{
    const struct walk_layout *walk = &reader->ruby->vm->walk;
    struct ruby_object object;

    for (int i = 0; i < MAX_EXTENSIONS && walk_is_pointer(klass) &&
                    heap_read(reader, klass, object.words, sizeof(object.words));
         i++) {
        if (walk_type(&object) == RUBY_T_MOVED)
            klass = object.words[walk->moved_word];
        else if (walk_type(&object) == RUBY_T_ICLASS || walk_is_singleton(walk, &object))
            klass = object.words[walk->class_super / WORD_BYTES];
        else
            return walk_type(&object) == RUBY_T_CLASS ? klass : 0;
    }
    return 0;
}

static struct object_kind describe(const struct object_kinds *kinds, const struct kind_key *key,
                                   const struct heap_slot *slot)
{
    struct heap_reader *reader = kinds->reader;
    g_autofree char *name =
        key->klass && reader->allowance > 0 ? ruby_class_name(reader->ruby, key->klass) : NULL;
    const bool is_code = ruby_slot_is_code(reader, slot);

    reader->allowance -= NAMING_COST;
    return (struct object_kind){
        .name = frame_get_marker(name         ? name
                                 : key->klass ? "(anonymous)"
                                 : is_code    ? "(code)"
                                              : "(internal)"),
        .klass = key->klass,
        .type = (uint8_t)key->type,
        .detail = key->detail,
        .has_named_class = name != NULL,
        .is_code = is_code,
        .is_transparent = !key->klass || key->variety == VARIETY_SINGLETON,
    };
}

// Ruby 4.0 hides one class by its address alone.
static bool is_frozen_core(const struct heap_reader *reader, const struct heap_slot *slot)
{
    g_autofree char *name =
        reader->layout->fields ? ruby_class_name(reader->ruby, slot->address) : NULL;

    return name && g_str_equal(name, "RubyVM::FrozenCore");
}

static struct kind_key key_of(struct object_kinds *kinds, const struct heap_slot *slot)
{
    struct heap_reader *reader = kinds->reader;
    struct kind_key key = {.klass = slot->words[OBJECT_CLASS], .type = heap_slot_type(slot)};

    if (key.type == RUBY_T_IMEMO) {
        key.variety = heap_slot_imemo(slot);
        key.detail = reader->layout->imemo_names[key.variety];
    } else if (key.type == RUBY_T_DATA) {
        const struct data_object object = ruby_data_object(reader, slot);

        key.detail = data_types_find(kinds->types, &object)->name;
    } else if (key.type == RUBY_T_CLASS && reader->allowance > 0) {
        reader->allowance -= NAMING_COST;
        if (slot->words[0] & reader->ruby->vm->walk.singleton_flag)
            key.variety = ruby_class_is_unseen(reader->ruby, slot->address) ? VARIETY_UNSEEN
                                                                            : VARIETY_SINGLETON;
        else if (is_frozen_core(reader, slot))
            key.variety = VARIETY_UNSEEN;
    }
    if (key.type == RUBY_T_IMEMO || key.type == RUBY_T_ICLASS || key.variety == VARIETY_UNSEEN)
        key.klass = 0;
    return key;
}

uint32_t object_kinds_number(struct object_kinds *kinds, const struct heap_slot *slot)
{
    struct kind_key key = key_of(kinds, slot);
    struct recent_kind *recent = &kinds->recent[hash_key(&key) % RECENT_KINDS];

    if (are_equal(&recent->key, &key))
        return recent->number;
    recent->key = key;
    key.klass = real_class(kinds->reader, key.klass);

    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(kinds->by_key, &key));
    if (!number) {
        const struct object_kind kind = describe(kinds, &key, slot);

        number = g_array_append_val(kinds->all, kind)->len;
        g_hash_table_insert(kinds->by_key, g_memdup2(&key, sizeof(key)), GUINT_TO_POINTER(number));
    }
    return recent->number = number - 1;
}

uint32_t object_kinds_count(const struct object_kinds *kinds)
{
    return kinds->all->len;
}

const struct object_kind *object_kinds_get(const struct object_kinds *kinds, uint32_t number)
{
    return &g_array_index(kinds->all, struct object_kind, number);
}
