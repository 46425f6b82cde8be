#include "process/title.h"

#include <string.h>

#include <glib.h>

#define MAX_TITLE_CHARACTERS 100
// Shorter ones, like a count of workers, turn up in titles by chance.
#define MIN_SECRET_SIZE 4

bool title_is_unset(const char *cmdline, size_t size)
{
    for (size_t i = strlen(cmdline); i < size; i++) {
        if (cmdline[i])
            return true;
    }
    return false;
}

// An option, a URL, a setting or an address: where a title turns into configuration.
static bool is_configuration(const char *word)
{
    for (const char *c = word; *c; c++) {
        if (c[0] == '-' && c[1] && (c == word || strchr("([{<\"'", c[-1])))
            return true;
    }
    return strstr(word, "://") || strpbrk(word, "=@");
}

// Bundler's title is $0 followed by the arguments.
static bool is_command_line(const char *title, const char *program)
{
    return program && *program && g_str_has_prefix(title, program) && title[strlen(program)] == ' ';
}

// Without $0 to compare with, any title may be a command line.
static char *cut_title(const char *title, bool is_chosen)
{
    g_auto(GStrv) words = g_strsplit_set(title, " \t\n", -1);

    if (!words[0] || is_configuration(words[0]))
        return NULL;
    if (!is_chosen || strchr(words[0], '/') || g_str_has_suffix(words[0], ".rb"))
        return g_path_get_basename(words[0]);

    GString *kept = g_string_new(words[0]);
    for (char **word = words + 1; *word && !is_configuration(*word); word++)
        g_string_append_printf(kept, " %s", *word);
    return g_strchomp(g_string_free(kept, FALSE));
}

static char *choose(const char *cmdline, size_t size, const char *script, const char *program)
{
    char *title = NULL;

    if (!title_is_unset(cmdline, size))
        title = is_command_line(cmdline, program) ? g_path_get_basename(program)
                                                  : cut_title(cmdline, program != NULL);
    else if (!script || !*script || script[0] == '-') // ruby -e, or a script on standard input
        title = g_path_get_basename(cmdline);
    if (title)
        return title;
    return g_path_get_basename(script && *script ? script : "ruby");
}

char *title_for_display(const char *cmdline, size_t size, const char *script, const char *program)
{
    g_autofree char *chosen = choose(cmdline, size, script, program);
    char *valid = g_utf8_make_valid(chosen, -1);

    if (g_utf8_strlen(valid, -1) > MAX_TITLE_CHARACTERS)
        *g_utf8_offset_to_pointer(valid, MAX_TITLE_CHARACTERS) = '\0';
    return valid;
}

void title_cut_arguments(char *title, const char *cmdline, size_t size)
{
    char *rest = title + strcspn(title, " ");

    for (size_t at = strlen(cmdline) + 1; at < size; at += strlen(cmdline + at) + 1) {
        char *found = strlen(cmdline + at) >= MIN_SECRET_SIZE ? strstr(rest, cmdline + at) : NULL;
        if (found)
            *found = '\0';
    }
    g_strchomp(title);
}

// Debian adds Ruby's version to the name.
static bool is_bundler(const char *name)
{
    return g_str_has_prefix(name, "bundle") &&
           !name[strlen("bundle") + strspn(name + strlen("bundle"), "r0123456789.")];
}

char *title_of_script(const char *title, const char *script, const char *program)
{
    if (!script || !*script || script[0] == '-')
        return g_strndup(title, strcspn(title, " :"));

    g_autofree char *name = g_path_get_basename(script);
    if (!is_bundler(name) || !program || !*program)
        return g_steal_pointer(&name);
    // Bundler sets $0 to the command's path, and the command may then make a title of it.
    g_autofree char *word = g_strndup(program, strcspn(program, " \t\n:"));
    return is_configuration(word) ? g_steal_pointer(&name) : g_path_get_basename(word);
}
