#include "native/demangle.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <glib.h>

// Each back reference can double the result.
#define MAX_REFERENCES 30
#define MAX_SIZE       1024
#define RUST_HASH_SIZE 16

// The C++ ABI's, whose header is for C++ alone.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

static bool is_safe_to_expand(const char *symbol)
{
    size_t references = 0;

    for (const char *c = symbol; *c; c++)
        references +=
            (*c == 'S' || *c == 'T') && c[1 + strspn(c + 1, G_CSET_DIGITS G_CSET_A_2_Z)] == '_';
    return references <= MAX_REFERENCES && strlen(symbol) <= MAX_SIZE;
}

static void cut_parameters(GString *name)
{
    const char *close = strrchr(name->str, ')');
    int depth = 0;

    if (!close || strstr(close, "::"))
        return;
    for (const char *c = close; c > name->str; c--) {
        depth += (*c == ')') - (*c == '(');
        if (depth == 0) {
            g_string_truncate(name, (gsize)(c - name->str));
            return;
        }
    }
}

// Rust's older scheme is C++'s with a hash at the end, and its own escapes.
static bool tidy_rust(GString *name)
{
    static const char *const escapes[][2] = {
        {"::_$", "::$"}, {"$LT$", "<"},  {"$GT$", ">"},  {"$RF$", "&"},  {"$BP$", "*"},
        {"$LP$", "("},   {"$RP$", ")"},  {"$C$", ","},   {"$u20$", " "}, {"$u5b$", "["},
        {"$u5d$", "]"},  {"$u7b$", "{"}, {"$u7d$", "}"}, {"$u3b$", ";"}, {"$u2b$", "+"},
        {"$u27$", "'"},  {"..", "::"},
    };
    const char *hash = g_strrstr(name->str, "::h");

    if (!hash || strspn(hash + strlen("::h"), "0123456789abcdef") != RUST_HASH_SIZE)
        return false;
    g_string_truncate(name, (gsize)(hash - name->str));
    g_string_erase(name, 0, g_str_has_prefix(name->str, "_$"));
    for (size_t i = 0; i < G_N_ELEMENTS(escapes); i++)
        g_string_replace(name, escapes[i][0], escapes[i][1], 0);
    return true;
}

char *demangle(const char *symbol)
{
    g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@")); // without its version
    char *expanded = g_str_has_prefix(bare, "_Z") && is_safe_to_expand(bare)
                         ? __cxa_demangle(bare, NULL, NULL, NULL)
                         : NULL;

    if (!expanded)
        return g_steal_pointer(&bare);

    GString *name = g_string_new(expanded);
    free(expanded);
    if (!tidy_rust(name))
        cut_parameters(name);
    return g_string_free(g_string_truncate(name, MAX_SIZE), FALSE);
}
