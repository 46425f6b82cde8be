#include "cli/options.h"

#include <stdio.h>

#include "base/error.h"
#include "base/parse.h"

static char *variable_name(const GOptionEntry *flag)
{
    g_autofree char *upper = g_ascii_strup(flag->long_name, -1);

    return g_strconcat("RBLOUPE_", g_strdelimit(upper, "-", '_'), NULL);
}

static void print_flag(const GOptionEntry *flag)
{
    g_autofree char *names = g_strdup_printf("--%s %s", flag->long_name,
                                             flag->arg_description ? flag->arg_description : "");

    if (flag->short_name)
        printf("  -%c, ", flag->short_name);
    else
        printf("      ");
    printf("%-29s%s\n", names, flag->description);
}

// GOption's own help needs a UTF-8 locale, and has no place for the variables.
static void print_help(const struct syntax *syntax, const GOptionEntry *help_flag)
{
    printf("Usage: rbloupe %s\n\n%s\n\nOptions:\n", syntax->usage, syntax->summary);
    for (const GOptionEntry *flag = syntax->flags; flag->long_name; flag++)
        print_flag(flag);
    print_flag(help_flag);
    if (!syntax->reads_environment)
        return;

    printf("\nEnvironment variables, read where their flag is not given:\n");
    for (const GOptionEntry *flag = syntax->flags; flag->long_name; flag++) {
        g_autofree char *variable = variable_name(flag);
        printf("  %s\n", variable);
    }
}

static bool read_switch(const char *variable, const char *value, gboolean *is_on, GError **error)
{
    bool says_on = false;

    if (!parse_boolean(value, &says_on, error)) {
        g_prefix_error(error, "%s: ", variable);
        return false;
    }
    *is_on = says_on;
    return true;
}

static bool read_variable(const GOptionEntry *flag, GError **error)
{
    g_autofree char *variable = variable_name(flag);
    const char *value = g_getenv(variable);
    char **text = flag->arg_data;
    char ***list = flag->arg_data;
    gboolean *is_on = flag->arg_data;

    if (!value || !*value)
        return true;
    if (flag->arg == G_OPTION_ARG_NONE && !*is_on)
        return read_switch(variable, value, is_on, error);
    if (flag->arg == G_OPTION_ARG_FILENAME && !*text)
        *text = g_strdup(value);
    else if (flag->arg == G_OPTION_ARG_FILENAME_ARRAY && !*list)
        *list = g_strdupv((char *[]){(char *)value, NULL});
    return true;
}

// A new list of the arguments before `--`. GOption would look for its flags in the command too.
static char **split_at_separator(char **arguments, char ***command)
{
    GPtrArray *ours = g_ptr_array_new();

    for (; *arguments && !g_str_equal(*arguments, "--"); arguments++)
        g_ptr_array_add(ours, g_strdup(*arguments));
    g_ptr_array_add(ours, NULL);
    *command = *arguments ? arguments + 1 : NULL;
    return (char **)g_ptr_array_free(ours, FALSE);
}

bool options_parse(const struct syntax *syntax, char **arguments, char ***command, GError **error)
{
    g_auto(GStrv) ours = split_at_separator(arguments, command);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) cause = NULL;
    gboolean wants_help = FALSE;
    const GOptionEntry help_flags[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, "Show this help", NULL},
        {0},
    };

    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, !syntax->subject && !syntax->operands);
    g_option_context_add_main_entries(context, syntax->flags, NULL);
    g_option_context_add_main_entries(context, help_flags, NULL);
    if (!g_option_context_parse_strv(context, &ours, &cause)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "%c%s; see `rbloupe %s --help`",
                    g_ascii_tolower(cause->message[0]), cause->message + 1, arguments[0]);
        return false;
    }
    if (wants_help) {
        print_help(syntax, help_flags);
        return false;
    }

    char **rest = ours + 1;
    if (syntax->subject && *rest)
        *syntax->subject = g_strdup(*rest++);
    if (syntax->operands && *rest) {
        *syntax->operands = g_strdupv(rest);
    } else if (*rest) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "unexpected argument '%s'; a process goes after --pid, and a command after --",
                    *rest);
        return false;
    }
    if (*command && !**command) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "no command follows --");
        return false;
    }
    for (const GOptionEntry *flag = syntax->flags; flag->long_name; flag++) {
        if (syntax->reads_environment && !read_variable(flag, error))
            return false;
    }
    return true;
}
