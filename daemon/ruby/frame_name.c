#include "ruby/frame_name.h"

#include <string.h>

#include "bpf/walk/identity.h"
#include "profile/frame.h"
#include "ruby/class.h"
#include "ruby/ids.h"
#include "ruby/method.h"
#include "ruby/object.h"

#define MAX_NESTING 256

// The way from an iseq out to the method, class body or file that it is written in.
struct nesting {
    struct ruby_iseq outermost;
    int32_t first_line; // of the innermost that is no rescue or ensure clause
    bool in_block;
    uint32_t blocks;
};

static bool is_clause(const struct ruby_iseq *iseq)
{
    return iseq->type == ISEQ_RESCUE || iseq->type == ISEQ_ENSURE;
}

static bool is_nested(const struct ruby_iseq *iseq)
{
    return iseq->parent && iseq->type != ISEQ_TOP && iseq->type != ISEQ_METHOD &&
           iseq->type != ISEQ_CLASS && iseq->type != ISEQ_MAIN;
}

static bool climb(const struct ruby *ruby, const struct ruby_iseq *iseq, uint32_t max_steps,
                  struct nesting *nesting)
{
    struct ruby_iseq *at = &nesting->outermost;
    bool only_clauses = is_clause(iseq);

    *nesting = (struct nesting){.outermost = *iseq, .first_line = iseq->first_line};
    for (uint32_t step = 0; step < max_steps && is_nested(at); step++) {
        nesting->in_block |= at->type == ISEQ_BLOCK || at->type == ISEQ_PLAIN;
        nesting->blocks += at->type == ISEQ_BLOCK;
        if (!ruby_iseq_read(ruby, at->parent, at))
            return false;
        if (only_clauses)
            nesting->first_line = at->first_line;
        only_clauses &= is_clause(at);
    }
    return true;
}

// Steps back over `mark` and the digits after it; NULL if the text does not end so.
static char *before_number(char *start, char *end, const char *mark)
{
    char *digits = end;

    while (digits > start && g_ascii_isdigit(digits[-1]))
        digits--;
    const ptrdiff_t length = (ptrdiff_t)strlen(mark);
    if (digits == end || digits - start <= length || strncmp(digits - length, mark, length) != 0)
        return NULL;
    return digits - length;
}

// _app_views_posts_index_html_erb__HASH_ID, with one more underscore for a negative hash.
void frame_name_trim_template(char *name, const char *file)
{
    if (name[0] != '_' || g_str_has_suffix(file, ".rb"))
        return;
    char *end = before_number(name, name + strlen(name), "_");
    end = end ? before_number(name, end, "__") : NULL;
    if (!end)
        return;
    while (end > name + 1 && end[-1] == '_')
        end--;
    *end = '\0';
}

static char *read_part(const struct ruby *ruby, struct name_parts *parts, uint64_t address,
                       uint64_t serial, char *(*read)(const struct ruby *ruby, uint64_t address))
{
    const char *known = name_parts_find(parts, address, serial);

    if (known)
        return g_strdup(known);

    char *text = read(ruby, address);
    name_parts_add(parts, address, serial, text);
    return text;
}

static uint64_t key_of(uint64_t owner, const char *prefix)
{
    uint64_t key = identity_mix(1, owner);

    for (; *prefix; prefix++)
        key = identity_mix(key, (uint8_t)*prefix);
    return key | 1;
}

uint64_t frame_name_owner_key(const struct ruby *ruby, uint64_t owner)
{
    g_autofree char *prefix = NULL;

    return ruby_class_prefix(ruby, owner, &prefix) == CLASS_NAMED ? key_of(owner, prefix) : 0;
}

// Puts the owner before `named->name`.
static enum naming_result qualify(const struct ruby *ruby, struct name_parts *parts, uint64_t owner,
                                  struct frame_name *named)
{
    struct name_parts *usable = owner == named->entry_owner ? parts : NULL;
    g_autofree char *prefix = g_strdup(name_parts_find(usable, owner, named->serial));
    enum class_naming naming = CLASS_NAMED;

    if (!prefix) {
        naming = ruby_class_prefix(ruby, owner, &prefix);
        name_parts_add(usable, owner, named->serial, prefix);
    }
    if (!named->name || naming == CLASS_UNREADABLE)
        return NAMING_UNREADABLE;
    if (naming == CLASS_ANONYMOUS)
        named->anonymous_owner = owner;
    if (prefix) {
        named->named_owner = owner;
        named->owner_key = key_of(owner, prefix);
    }

    g_autofree char *bare = named->name;
    frame_name_trim_template(bare, named->file);
    named->name = g_strconcat(prefix ? prefix : "", bare, NULL);
    return NAMING_OK;
}

static enum naming_result read_c_method(const struct ruby *ruby, struct name_parts *parts,
                                        const struct ruby_method *method, struct frame_name *named)
{
    if (method->type == METHOD_RUBY || method->type == METHOD_BLOCK)
        return NAMING_TORN;
    named->file = g_strdup(FRAME_C_FILE);
    named->name = ruby_id_name(ruby, method->id);
    return qualify(ruby, parts, method->owner, named);
}

// Names the method, class body or file, without the blocks inside it.
static enum naming_result read_outermost(const struct ruby *ruby, struct name_parts *parts,
                                         const struct ruby_iseq *iseq,
                                         const struct ruby_method *method, struct frame_name *named)
{
    struct ruby_object defined;

    if (method && method->type == METHOD_BLOCK) {
        if (iseq->type != ISEQ_BLOCK)
            return NAMING_TORN;
        named->name = ruby_id_name(ruby, method->id);
        return qualify(ruby, parts, method->owner, named);
    }
    if (!method || iseq->type != ISEQ_METHOD) {
        named->name = ruby_string(ruby, iseq->label);
        return named->name ? NAMING_OK : NAMING_UNREADABLE;
    }
    if (method->type != METHOD_RUBY)
        return NAMING_TORN;
    if (!ruby_read(ruby, method->iseq, &defined))
        return NAMING_UNREADABLE;
    if (defined.address != iseq->address)
        return NAMING_TORN;
    named->name = method->is_original
                      ? read_part(ruby, parts, iseq->label, named->serial, ruby_string)
                      : ruby_id_name(ruby, method->id);
    return qualify(ruby, parts, method->owner, named);
}

static void prefix_blocks(const struct nesting *nesting, struct frame_name *named)
{
    g_autofree char *outer = named->name;

    named->name = nesting->blocks > 1
                      ? g_strdup_printf("block (%u levels) in %s", nesting->blocks, outer)
                      : g_strdup_printf("block in %s", outer);
}

static enum naming_result read_ruby_code(const struct ruby *ruby, struct name_parts *parts,
                                         const struct raw_frame *frame,
                                         const struct ruby_method *method, struct frame_name *named)
{
    // Each environment between the frame and a define_method body is one iseq further out.
    const uint32_t max_steps = method && method->type == METHOD_BLOCK ? frame->scopes : MAX_NESTING;
    struct nesting nesting;

    if (!ruby_iseq_read(ruby, frame->iseq, &named->iseq) ||
        !climb(ruby, &named->iseq, max_steps, &nesting))
        return NAMING_UNREADABLE;
    named->file = read_part(ruby, parts, named->iseq.path, named->serial, ruby_iseq_path);
    if (!named->file)
        return NAMING_UNREADABLE;

    const enum naming_result result =
        read_outermost(ruby, parts, &nesting.outermost, method, named);
    if (result != NAMING_OK)
        return result;
    if (nesting.in_block)
        prefix_blocks(&nesting, named);
    named->replaces_caller = is_clause(&named->iseq);
    named->has_lines = !g_str_has_prefix(named->file, "<internal:");
    if (named->has_lines) {
        named->first_line = nesting.first_line;
    } else {
        g_free(named->file);
        named->file = g_strdup(FRAME_C_FILE);
    }
    return NAMING_OK;
}

enum naming_result frame_name_read(const struct ruby *ruby, const struct raw_frame *frame,
                                   struct name_parts *parts, struct frame_name *named)
{
    struct ruby_method method;

    if (!frame->entry)
        return read_ruby_code(ruby, parts, frame, NULL, named);
    if (!ruby_method_read(ruby, frame->entry, &method))
        return NAMING_UNREADABLE;
    named->entry_owner = method.entry_owner;
    named->definition = method.definition;
    named->serial = method.serial;
    return frame->iseq ? read_ruby_code(ruby, parts, frame, &method, named)
                       : read_c_method(ruby, parts, &method, named);
}

enum naming_result frame_name_read_c_method(const struct ruby *ruby, uint64_t owner, uint64_t id,
                                            uint64_t called_id, struct frame_name *named)
{
    struct ruby_method method;

    // Only its entry leads from an alias to a class and a name that belong together.
    if (called_id == id ||
        !ruby_method_read(ruby, ruby_class_method(ruby, owner, called_id), &method) ||
        method.type != METHOD_C)
        method = (struct ruby_method){.type = METHOD_C, .owner = owner, .id = id};
    return read_c_method(ruby, NULL, &method, named);
}

void frame_name_clear(struct frame_name *named)
{
    g_free(named->name);
    g_free(named->file);
}
