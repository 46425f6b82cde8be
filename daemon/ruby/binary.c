#include "ruby/binary.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "process/mapped_file.h"
#include "process/procfs.h"

// The interpreter alone is more code than this, which rules out most files unopened.
#define MIN_CODE_SIZE (1U << 20)
// Read-only data of a program that may have Ruby linked in and no symbol to show for it.
#define MIN_CONSTANTS_SIZE    (200U << 10)
#define MAX_CONSTANTS_SIZE    (8U << 20)
#define MAX_JUDGEMENTS        4096
#define MAX_JUDGEMENT_SECONDS 300

struct judgement {
    bool is_ruby;
    int64_t expiry_ns;
    struct ruby_binary binary[]; // one if it is Ruby
};

static GHashTable *judgements; // by file_key()

static const char *const variable_names[VARIABLE_COUNT] = {
    [VARIABLE_VERSION] = "ruby_version",
    [VARIABLE_OBJECT_CLASS] = "rb_cObject",
    [VARIABLE_VM] = "ruby_current_vm_ptr",
    [VARIABLE_ENVIRON] = "__environ",
};

static bool parse_version(const char *text, struct ruby_version *version)
{
    uint32_t *const parts[] = {&version->major, &version->minor, &version->patch};

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        char *end;

        if (!g_ascii_isdigit(*text))
            return false;
        *parts[i] = (uint32_t)g_ascii_strtoull(text, &end, 10);
        if (*end != '.' && i + 1 < G_N_ELEMENTS(parts))
            return false;
        text = end + 1;
    }
    return true;
}

// Looks for RUBY_DESCRIPTION, in a program that also has a text that only the VM uses.
static bool search_constants(const struct elf_file *file, struct ruby_version *version)
{
    static const char vm_text[] = "RUBY_THREAD_VM_STACK_SIZE";
    static const char prefix[] = "ruby ";
    const struct elf_range constants = elf_file_section(file, ".rodata");

    if (constants.size < MIN_CONSTANTS_SIZE || constants.size > MAX_CONSTANTS_SIZE)
        return false;
    g_autofree char *text = g_malloc0(constants.size + 1);
    if (!elf_file_read(file, constants.start, text, constants.size) ||
        !memmem(text, constants.size, vm_text, sizeof(vm_text)))
        return false;

    const char *const end = text + constants.size;
    for (const char *at = text; (at = memmem(at, end - at, prefix, strlen(prefix)));) {
        at += strlen(prefix);
        if (parse_version(at, version))
            return true;
    }
    return false;
}

bool ruby_binary_read(int fd, struct ruby_binary *binary)
{
    g_autoptr(elf_file_t) file = elf_file_open(fd);
    uint64_t *const variables = binary->variables;
    char version[16] = {0};

    if (!file)
        return false;
    binary->segments = *elf_file_segments(file);
    elf_file_find_symbols(file, false, variable_names, variables, VARIABLE_COUNT);

    // A program that links to libruby may define these too, as copies that the loader fills in.
    const bool is_ruby =
        (variables[VARIABLE_VERSION] && variables[VARIABLE_OBJECT_CLASS] &&
         elf_file_read(file, variables[VARIABLE_VERSION], version, sizeof(version) - 1) &&
         parse_version(version, &binary->version)) ||
        (binary->segments.is_program && search_constants(file, &binary->version));
    if (!is_ruby)
        return false;
    if (!variables[VARIABLE_VM])
        elf_file_find_symbols(file, true, variable_names, variables, VARIABLE_COUNT);
    binary->environ_import = elf_file_find_import(file, "environ");
    ruby_sites_find(file, &binary->version, &binary->sites);
    return true;
}

// It is of the file that was read, whatever a process was said to have mapped. The size and the
// time tell a reused inode, or a file that was rewritten.
static char *file_key(const struct statx *info)
{
    return g_strdup_printf("%u:%u %llu %llu %lld.%u", info->stx_dev_major, info->stx_dev_minor,
                           info->stx_ino, info->stx_size, info->stx_ctime.tv_sec,
                           info->stx_ctime.tv_nsec);
}

// A write leaves that time as it was within one tick of the file system's clock, or if it is made
// through a shared mapping. So a file is trusted to rest only for as long as it has rested.
static int64_t expiry_of(const struct statx *info)
{
    const double age = (double)g_get_real_time() / G_USEC_PER_SEC - (double)info->stx_ctime.tv_sec -
                       (double)info->stx_ctime.tv_nsec / NS_PER_SECOND;

    return clock_now_ns() + (int64_t)(MIN(ABS(age), MAX_JUDGEMENT_SECONDS) * NS_PER_SECOND);
}

bool ruby_could_be_in(const struct mapping *mapping)
{
    return mapping->inode && mapping->end - mapping->start >= MIN_CODE_SIZE;
}

struct inspection {
    struct ruby_binary binary;
    bool is_ruby;
    int failure;
};

// Only errno tells a failed read from a malformed file, whose numbers give EINVAL or ERANGE.
static void inspect(int fd, void *data)
{
    struct inspection *inspection = data;

    errno = 0;
    inspection->is_ruby = ruby_binary_read(fd, &inspection->binary);
    inspection->failure = errno == EINVAL || errno == ERANGE ? 0 : errno;
}

// NULL, with errno set, if the file cannot be opened or read.
static const struct judgement *judge(pid_t pid, const struct mapping *mapping)
{
    g_auto(found_file_t) file = FOUND_FILE_NONE;

    if (!found_file_of_mapping(&file, pid, mapping))
        return NULL;
    if (!judgements)
        judgements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    g_autofree char *key = file_key(&file.status);
    struct judgement *judgement = g_hash_table_lookup(judgements, key);
    if (judgement && clock_now_ns() < judgement->expiry_ns)
        return judgement;

    const int64_t expiry_ns = expiry_of(&file.status);
    struct inspection found = {0};
    if (!found_file_read(&file, inspect, &found))
        return NULL;
    errno = found.failure;
    if (errno)
        return NULL;

    log_debug("%s is %s", mapping->path, found.is_ruby ? "Ruby" : "not Ruby");
    judgement = g_malloc(sizeof(*judgement) + (found.is_ruby ? sizeof(found.binary) : 0));
    judgement->expiry_ns = expiry_ns;
    judgement->is_ruby = found.is_ruby;
    if (found.is_ruby)
        judgement->binary[0] = found.binary;
    if (g_hash_table_size(judgements) >= MAX_JUDGEMENTS)
        g_hash_table_remove_all(judgements);
    g_hash_table_replace(judgements, g_steal_pointer(&key), judgement);
    return judgement;
}

// Only for choosing where to look first, and for telling the user about a Ruby that we may not look
// at.
static bool is_named_like_ruby(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;

    return g_str_has_prefix(name, "libruby") || g_str_has_prefix(name, "ruby");
}

// A file that is closed to us, or gone, will stay so. Any other failure may pass.
static bool is_out_of_reach(int errno_value)
{
    return errno_value == EPERM || errno_value == EACCES || errno_value == ENOENT ||
           errno_value == ESRCH;
}

struct ruby_image *ruby_image_new(const struct ruby_binary *binary, const struct mapping *mapping)
{
    struct ruby_image *image = g_rc_box_new0(struct ruby_image);

    image->binary = *binary;
    image->bias = mapping->start - mapping->offset - binary->segments.code_skew;
    image->mapping = *mapping;
    image->mapping.path = g_strdup(mapping->path);
    return image;
}

// Where even the memory map is closed to us, the name is all there is to go by.
static bool is_called_ruby(pid_t pid)
{
    g_autoptr(GString) cmdline = procfs_read(pid, "cmdline", PATH_MAX);
    g_autoptr(GString) name = procfs_read(pid, "comm", NAME_MAX);

    return (cmdline && is_named_like_ruby(cmdline->str)) || (name && is_named_like_ruby(name->str));
}

// Then another file that does not answer is never opened.
static int likeliest_first(const void *left, const void *right)
{
    return is_named_like_ruby(((const struct mapping *)right)->path) -
           is_named_like_ruby(((const struct mapping *)left)->path);
}

struct ruby_image *ruby_image_find(pid_t pid, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GArray) mappings = maps_read(pid, &failure);

    if (mappings)
        g_array_sort(mappings, likeliest_first);
    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        if (!ruby_could_be_in(mapping))
            continue;

        const struct judgement *judgement = judge(pid, mapping);
        const int cause = errno;
        if (judgement && judgement->is_ruby)
            return ruby_image_new(judgement->binary, mapping);
        if (judgement || failure)
            continue;
        if (is_named_like_ruby(mapping->path))
            procfs_set_error(&failure, cause, pid, "Ruby binary");
        else if (!is_out_of_reach(cause))
            procfs_set_error(&failure, cause, pid, "mapped files");
    }
    if (failure && (mappings || failure->code != ERROR_DENIED || is_called_ruby(pid)))
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (failure)
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY, "%s", failure->message);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY,
                    "process %d is not Ruby: it has neither libruby nor a program with CRuby "
                    "linked in mapped",
                    pid);
    return NULL;
}

struct ruby_image *ruby_image_ref(struct ruby_image *image)
{
    return g_rc_box_acquire(image);
}

static void clear_image(void *image)
{
    g_free(((struct ruby_image *)image)->mapping.path);
}

void ruby_image_unref(struct ruby_image *image)
{
    if (image)
        g_rc_box_release_full(image, clear_image);
}
