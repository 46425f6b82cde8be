#include "ruby/label.h"

#include <string.h>

#include "profile/frame.h"
#include "ruby/class.h"
#include "ruby/method.h"
#include "ruby/object.h"
#include "ruby/symbols.h"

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
void ruby_label_trim_template(char *name, const char *file)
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

// Puts the owner before `label->name`.
static enum label_result qualify(const struct ruby *ruby, uint64_t owner, struct ruby_label *label)
{
    g_autofree char *prefix = NULL;
    const enum class_naming naming = ruby_class_prefix(ruby, owner, &prefix);

    if (!label->name || naming == CLASS_UNREADABLE)
        return LABEL_UNREADABLE;
    if (naming == CLASS_ANONYMOUS)
        label->anonymous_owner = owner;

    g_autofree char *bare = label->name;
    ruby_label_trim_template(bare, label->file);
    label->name = g_strconcat(prefix ? prefix : "", bare, NULL);
    return LABEL_OK;
}

static enum label_result read_c_method(const struct ruby *ruby, const struct ruby_method *method,
                                       struct ruby_label *label)
{
    if (method->type == METHOD_RUBY || method->type == METHOD_BLOCK)
        return LABEL_TORN;
    label->file = g_strdup(FRAME_C_FILE);
    label->name = ruby_id_name(ruby, method->id);
    return qualify(ruby, method->owner, label);
}

// Names the method, class body or file, without the blocks inside it.
static enum label_result read_outermost(const struct ruby *ruby, const struct ruby_iseq *iseq,
                                        const struct ruby_method *method, struct ruby_label *label)
{
    struct ruby_object defined;

    if (method && method->type == METHOD_BLOCK) {
        if (iseq->type != ISEQ_BLOCK)
            return LABEL_TORN;
        label->name = ruby_id_name(ruby, method->id);
        return qualify(ruby, method->owner, label);
    }
    if (!method || iseq->type != ISEQ_METHOD) {
        label->name = ruby_string(ruby, iseq->label);
        return label->name ? LABEL_OK : LABEL_UNREADABLE;
    }
    if (method->type != METHOD_RUBY)
        return LABEL_TORN;
    if (!ruby_read(ruby, method->iseq, &defined))
        return LABEL_UNREADABLE;
    if (defined.address != iseq->address)
        return LABEL_TORN;
    label->name =
        method->is_original ? ruby_string(ruby, iseq->label) : ruby_id_name(ruby, method->id);
    return qualify(ruby, method->owner, label);
}

static void prefix_blocks(const struct nesting *nesting, struct ruby_label *label)
{
    g_autofree char *outer = label->name;

    label->name = nesting->blocks > 1
                      ? g_strdup_printf("block (%u levels) in %s", nesting->blocks, outer)
                      : g_strdup_printf("block in %s", outer);
}

static enum label_result read_ruby_code(const struct ruby *ruby, const struct raw_frame *frame,
                                        const struct ruby_method *method, struct ruby_label *label)
{
    // Each environment between the frame and a define_method body is one iseq further out.
    const uint32_t max_steps = method && method->type == METHOD_BLOCK ? frame->scopes : MAX_NESTING;
    struct nesting nesting;

    if (!ruby_iseq_read(ruby, frame->iseq, &label->iseq) ||
        !climb(ruby, &label->iseq, max_steps, &nesting))
        return LABEL_UNREADABLE;
    label->file = ruby_string(ruby, label->iseq.path);
    if (!label->file)
        return LABEL_UNREADABLE;

    const enum label_result result = read_outermost(ruby, &nesting.outermost, method, label);
    if (result != LABEL_OK)
        return result;
    if (nesting.in_block)
        prefix_blocks(&nesting, label);
    label->replaces_caller = is_clause(&label->iseq);
    label->has_lines = !g_str_has_prefix(label->file, "<internal:");
    if (label->has_lines) {
        label->first_line = nesting.first_line;
    } else {
        g_free(label->file);
        label->file = g_strdup(FRAME_C_FILE);
    }
    return LABEL_OK;
}

enum label_result ruby_label_read(const struct ruby *ruby, const struct raw_frame *frame,
                                  struct ruby_label *label)
{
    struct ruby_method method;

    if (!frame->entry)
        return read_ruby_code(ruby, frame, NULL, label);
    if (!ruby_method_read(ruby, frame->entry, &method))
        return LABEL_UNREADABLE;
    label->entry_owner = method.entry_owner;
    return frame->iseq ? read_ruby_code(ruby, frame, &method, label)
                       : read_c_method(ruby, &method, label);
}

void ruby_label_clear(struct ruby_label *label)
{
    g_free(label->name);
    g_free(label->file);
}
