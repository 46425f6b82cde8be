#include "profile/origin.h"

#include <string.h>

#include <glib.h>

#define GIT_REVISION_SIZE 12
#define RBSPY_C_FILE      "(unknown)"

static const char *after_last(const char *path, const char *part)
{
    const char *found = g_strrstr(path, part);

    return found ? found + strlen(part) : NULL;
}

// A directory is NAME-VERSION, NAME-VERSION-PLATFORM or, from git, NAME-REVISION. 0 if it is none.
static size_t name_size(const char *directory)
{
    const size_t size = strcspn(directory, "/");

    for (size_t i = 1; i < size; i++) {
        const char *rest = directory + i + 1;
        const size_t digits = strspn(rest, "0123456789");

        if (directory[i] == '-' && ((digits && (rest[digits] == '.' || rest[digits] == '/')) ||
                                    (size - i - 1 == GIT_REVISION_SIZE &&
                                     strspn(rest, "0123456789abcdef") == GIT_REVISION_SIZE)))
            return i;
    }
    return 0;
}

// Where the gem's name is in the path, or NULL.
static const char *find_gem(const char *path, size_t *size)
{
    for (const char *at = path; (at = strstr(at, "/gems/")); at++) {
        const char *directory = at + strlen("/gems/");

        // Under RVM and Bundler, "ruby-3.4.1" holds all the gems.
        *size = name_size(directory);
        if (*size && !(*size == strlen("ruby") && g_str_has_prefix(directory, "ruby")))
            return directory;
    }

    const char *packaged = after_last(path, "/vendor_ruby/"); // as Debian installs some
    if (!packaged || g_str_has_prefix(packaged, "rubygems") || g_ascii_isdigit(*packaged))
        return NULL;
    *size = strcspn(packaged, "/.");
    return packaged;
}

static bool is_rubys_own(const char *path)
{
    const char *library = after_last(path, "/ruby/");

    return g_str_has_prefix(path, "<internal:") ||
           (strstr(path, "/specifications/") && g_str_has_suffix(path, ".gemspec")) ||
           strstr(path, "/vendor_ruby/") || strstr(path, "/site_ruby/") ||
           (library && g_ascii_isdigit(library[0]) && library[1] == '.' && strstr(path, "/lib"));
}

// A script of the user's own may lie beside them, and loses only its top level to this.
bool origin_is_launcher(const struct function *function)
{
    static const char *const programs[] = {
        "bundle",    "bundler",   "falcon", "good_job", "irb",           "jobs",
        "passenger", "pitchfork", "puma",   "pumactl",  "rackup",        "rails",
        "rake",      "resque",    "rspec",  "rubocop",  "sidekiq",       "sidekiqswarm",
        "spring",    "thin",      "thrust", "unicorn",  "unicorn_rails", NULL};
    static const char *const places[] = {
        "/usr/local/bundle/", "/.rbenv/", "/.rvm/", "/.asdf/", "/mise/", "/.gem/", "/bundle/ruby/"};
    const char *path = function->file;
    const char *program =
        g_str_has_prefix(path, "bin/") ? path + strlen("bin/") : after_last(path, "/bin/");

    if (!program || strchr(program, '/') ||
        !(g_str_has_suffix(function->name, "<main>") ||
          g_str_has_suffix(function->name, "<top (required)>")))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (strstr(path, places[i]))
            return true;
    }
    return g_str_has_prefix(path, "/usr/bin/") || g_str_has_prefix(path, "/bin/") ||
           g_strv_contains(programs, program);
}

// Before Ruby 3.3, code from `eval` does not say whose it is, unless it was given a file.
static bool has_no_source(const struct function *function)
{
    return g_str_equal(function->file, FRAME_C_FILE) || g_str_equal(function->file, RBSPY_C_FILE) ||
           g_str_equal(function->file, "(eval)");
}

static bool is_kernels(const struct function *function)
{
    return g_str_equal(function->file, FRAME_KERNEL_FILE);
}

enum code_origin origin_of(const struct function *function)
{
    static const char *const collector[] = {FRAME_GC, FRAME_MARKING, FRAME_SWEEPING, NULL};
    size_t size;

    if (!*function->file)
        return g_strv_contains(collector, function->name) ? ORIGIN_GC : ORIGIN_NONE;
    if (function->native || is_kernels(function))
        return function->native ? ORIGIN_NATIVE : ORIGIN_KERNEL;
    if (find_gem(function->file, &size))
        return ORIGIN_GEM;
    return has_no_source(function) || is_rubys_own(function->file) || origin_is_launcher(function)
               ? ORIGIN_RUBY
               : ORIGIN_APP;
}

char *origin_gem(const struct function *function)
{
    size_t size = 0;
    const char *name = function->native ? NULL : find_gem(function->file, &size);

    return name ? g_strndup(name, size) : NULL;
}

bool origin_is_callers(const struct function *function)
{
    return !*function->file || has_no_source(function) || function->native || is_kernels(function);
}

bool origin_is_apps_file(const struct function *function)
{
    return origin_of(function) == ORIGIN_APP;
}

bool origin_is_loader(const struct function *function)
{
    static const char *const names[] = {"Kernel#require",
                                        "Kernel.require",
                                        "Kernel#load",
                                        "Kernel.load",
                                        "Kernel#replace_require",
                                        "Kernel.replace_require",
                                        "Bootsnap::",
                                        "ActiveSupport::Dependencies::Loadable#"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (strstr(function->name, names[i]))
            return true;
    }
    // Other profilers give no class, and Active Support copies the methods to Object.
    return g_str_has_suffix(function->file, "/zeitwerk/kernel.rb") ||
           g_str_has_suffix(function->file, "/zeitwerk/core_ext/kernel.rb") ||
           g_str_has_suffix(function->file, "/kernel_require.rb");
}

char *origin_feature(const struct function *function)
{
    const char *name = function->name;

    return !*function->file && g_str_has_prefix(name, FRAME_REQUIRE) && g_str_has_suffix(name, ")")
               ? g_strndup(name + strlen(FRAME_REQUIRE), strlen(name) - strlen(FRAME_REQUIRE) - 1)
               : NULL;
}
