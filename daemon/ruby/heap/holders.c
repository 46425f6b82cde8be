#include "ruby/heap/holders.h"

#include "base/bits.h"
#include "ruby/class.h"
#include "ruby/ids.h"
#include "ruby/iseq.h"
#include "ruby/object.h"

#define RECENT_HOLDERS 1024
#define MAX_HOLDERS    (1U << 22)
#define MAX_SERIAL     (1U << 22)
#define TABLE_BYTES    32 // for each, in the table that finds it

// rb_const_entry_t
struct constant_entry {
    uint32_t flags;
    int32_t line;
    uint64_t value;
    uint64_t file;
};

struct known_holder {
    struct holder holder;
    uint32_t number;
    bool is_named;
    bool is_absolute;
    const struct frame *frame;
};

struct holders {
    const struct ruby *ruby;
    GPtrArray *all; // of struct known_holder, by number
    GHashTable *set;
    uint8_t literals[MAX_SERIAL / 8]; // a bit for each ID
    const struct known_holder *recent[RECENT_HOLDERS];
};

static const char *const fixed_names[FIXED_HOLDERS] = {
    [HOLDER_METHODS] = "(methods)",
    [HOLDER_THREADS] = "Thread.list",
    [HOLDER_C_CODE] = "(C variables)",
    [HOLDER_FINALIZERS] = "(finalizers)",
};

static guint hash_holder(const void *key)
{
    const struct holder *holder = key;

    return (guint)(((holder->id ^ holder->owner << 16) * 8 + holder->kind) *
                       UINT64_C(0x9e3779b97f4a7c15) >>
                   32);
}

static gboolean are_equal(const void *left, const void *right)
{
    const struct holder *a = left;
    const struct holder *b = right;

    return a->kind == b->kind && a->id == b->id && a->owner == b->owner;
}

static void free_known(void *item)
{
    struct known_holder *known = item;

    if (known->frame)
        frame_unref(known->frame);
    g_free(known);
}

static struct known_holder *add(struct holders *holders, const struct holder *holder)
{
    struct known_holder *known = g_new(struct known_holder, 1);

    *known = (struct known_holder){.holder = *holder, .number = holders->all->len};
    g_ptr_array_add(holders->all, known);
    return known;
}

struct holders *holders_new(const struct ruby *ruby)
{
    struct holders *holders = g_new0(struct holders, 1);

    holders->ruby = ruby;
    holders->all = g_ptr_array_new_with_free_func(free_known);
    holders->set = g_hash_table_new(hash_holder, are_equal);
    for (size_t i = 0; i < FIXED_HOLDERS; i++) {
        struct known_holder *known = add(holders, &(struct holder){0});

        known->is_named = true;
        known->frame = fixed_names[i] ? frame_get_marker(fixed_names[i]) : NULL;
    }
    return holders;
}

void holders_free(struct holders *holders)
{
    if (!holders)
        return;
    g_hash_table_unref(holders->set);
    g_ptr_array_unref(holders->all);
    g_free(holders);
}

uint32_t holders_number(struct holders *holders, const struct holder *holder)
{
    const struct known_holder **recent = &holders->recent[hash_holder(holder) % RECENT_HOLDERS];

    if (*recent && are_equal(*recent, holder))
        return (*recent)->number;

    struct known_holder *known = g_hash_table_lookup(holders->set, holder);
    if (!known && (!holder->id || holders->all->len >= MAX_HOLDERS))
        return HOLDER_NONE;
    if (!known) {
        known = add(holders, holder);
        g_hash_table_add(holders->set, known);
    }
    *recent = known;
    return known->number;
}

void holders_note_literal(struct holders *holders, uint64_t id)
{
    const uint64_t serial = ruby_id_serial(id);

    if (serial < MAX_SERIAL)
        bits_add(holders->literals, serial);
}

static bool is_literal(const struct holders *holders, uint64_t id)
{
    const uint64_t serial = ruby_id_serial(id);

    return serial < MAX_SERIAL && bits_has(holders->literals, serial);
}

bool holders_is_constant(const struct holders *holders, uint32_t number)
{
    return ((const struct known_holder *)holders->all->pdata[number])->holder.kind ==
           HOLDER_CONSTANT;
}

size_t holders_memory(const struct holders *holders)
{
    return holders->all->len * (sizeof(struct known_holder) + TABLE_BYTES);
}

static const struct frame *frame_at(const char *name, const char *file, int32_t line)
{
    const struct function *function = function_get(name, file ? file : "", file ? line : 0);
    const struct frame *frame = frame_get(function, file ? line : 0);

    function_unref(function);
    return frame;
}

// Ruby's own hidden variables have no `@`, and a hash of thread variables is the only one of them
// that a program fills.
static const struct frame *name_variable(const char *name)
{
    if (g_str_equal(name, "locals"))
        return frame_get_marker("(thread variables)");
    return name[0] == '@' ? frame_get_marker(name) : NULL;
}

// A key may be made from the program's data, which must not leave it.
static const struct frame *name_thread_local(const char *key, bool is_in_code)
{
    g_autofree char *name =
        g_strdup_printf("Thread.current[%s%s]", is_in_code ? ":" : "", is_in_code ? key : "");

    return frame_get_marker(name);
}

// Programs make names such as `@user_4711` from their records' ids.
static char *without_numbers(const char *name)
{
    static GRegex *numbers;

    if (g_once_init_enter(&numbers))
        g_once_init_leave(&numbers, g_regex_new("(?<=_)[0-9]+|[0-9]{4,}", 0, 0, NULL));
    return g_regex_replace_literal(numbers, name, -1, 0, "N", 0, NULL);
}

static void name_constant(const struct ruby *ruby, const char *name, struct known_holder *known)
{
    struct constant_entry entry = {0};
    g_autofree char *owner = ruby_class_name(ruby, known->holder.owner);
    g_autofree char *path =
        owner && !g_str_equal(owner, "Object") ? g_strconcat(owner, "::", name, NULL) : NULL;

    memory_read(&ruby->memory, known->holder.entry, &entry, sizeof(entry));

    g_autofree char *file = ruby_string(ruby, entry.file);
    known->frame = frame_at(path ? path : name, file, entry.line);
    known->is_absolute = owner != NULL;
}

static void name_local(const struct ruby *ruby, const char *name, struct known_holder *known)
{
    struct ruby_iseq iseq;

    if (!ruby_iseq_read(ruby, known->holder.owner, &iseq))
        return;

    g_autofree char *method = ruby_string(ruby, iseq.label);
    g_autofree char *file = ruby_iseq_path(ruby, iseq.path);
    g_autofree char *whole = g_strdup_printf("%s in %s", name, method ? method : FRAME_UNKNOWN);

    known->frame = frame_at(whole, file, iseq.first_line);
    known->is_absolute = method && g_str_equal(method, "<main>");
}

static void name_holder(const struct holders *holders, struct known_holder *known)
{
    const struct ruby *ruby = holders->ruby;
    g_autofree char *name = ruby_id_name(ruby, known->holder.id);

    known->is_named = true;
    if (!name)
        return;

    g_autofree char *plain = without_numbers(name);
    g_autofree char *member = g_strconcat(".", plain, NULL);
    switch (known->holder.kind) {
    case HOLDER_VARIABLE:
        known->frame = name_variable(plain);
        break;
    case HOLDER_MEMBER:
        known->frame = frame_get_marker(member);
        break;
    case HOLDER_THREAD_LOCAL:
        known->frame = name_thread_local(name, is_literal(holders, known->holder.id));
        break;
    case HOLDER_GLOBAL:
        known->frame = frame_get_marker(name);
        known->is_absolute = true;
        break;
    case HOLDER_CONSTANT:
        name_constant(ruby, name, known);
        break;
    case HOLDER_LOCAL:
        name_local(ruby, plain, known);
        break;
    }
}

static const struct known_holder *named(struct holders *holders, uint32_t number)
{
    struct known_holder *known = holders->all->pdata[number];

    if (!known->is_named)
        name_holder(holders, known);
    return known;
}

const struct frame *holders_frame(struct holders *holders, uint32_t number)
{
    return named(holders, number)->frame;
}

bool holders_is_absolute(struct holders *holders, uint32_t number)
{
    return named(holders, number)->is_absolute;
}
