#include "native/library.h"

#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "native/demangle.h"
#include "native/symbols.h"
#include "process/procfs.h"
#include "process/shortage.h"

#define DELETED         " (deleted)"
#define BYTES_PER_SITE  (sizeof(struct site) + 128) // with its frame
#define BYTES_PER_FILE  (256U << 10)                // which also bounds the descriptors
#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id"

struct library {
    int fd;
    struct elf_file *file; // NULL if it is none that we can read
    struct cfi *cfi;
    struct symbols *symbols;
    char *path;
    char *build_id;
    struct native_file description;
    GHashTable *sites; // by offset in the file
    size_t bytes;
};

// Every process has the same as ours.
static int open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    const int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

    if (fd >= 0) {
        g_autoptr(GBytes) image = g_bytes_new_static(
            header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
        file_write_all(fd, image);
    }
    return fd;
}

static void add_symbol(const char *name, struct elf_range range, void *symbols)
{
    if (range.size)
        symbols_add(symbols, name, range);
}

// Through a handle of its own, since libelf keeps the tables that it has read. False unless the
// file has the library's build id.
static bool add_symbols(struct library *library, int fd)
{
    struct elf_file *file = elf_file_open(fd);
    g_autofree char *build_id = file ? elf_file_build_id(file) : NULL;
    const bool is_its_own = file && g_strcmp0(build_id, library->build_id) == 0;

    if (is_its_own) {
        elf_file_each_function(file, false, add_symbol, library->symbols);
        elf_file_each_function(file, true, add_symbol, library->symbols);
    }
    elf_file_close(file);
    return is_its_own;
}

static bool add_debug_symbols(struct library *library, const char *root)
{
    g_autofree char *path =
        g_strdup_printf(DEBUG_DIRECTORY "/%.2s/%s.debug", library->build_id, library->build_id + 2);
    const int fd = file_open_regular_in(root, path);

    if (fd < 0)
        return false;

    const bool is_its_own = add_symbols(library, fd);
    close(fd);
    return is_its_own;
}

static void read_file(struct library *library, pid_t pid)
{
    const struct elf_segments *segments = elf_file_segments(library->file);
    g_autofree char *root = g_strdup_printf("/proc/%d/root", procfs_live_thread(pid));

    library->build_id = elf_file_build_id(library->file);
    library->description.start = segments->code.start;
    library->description.limit = segments->code.start + segments->code.size;
    library->description.offset = segments->code.start - segments->code_skew;
    add_symbols(library, library->fd);
    if (library->build_id && !elf_file_find_section(library->file, ".symtab") &&
        !add_debug_symbols(library, root))
        add_debug_symbols(library, "/");
    symbols_sort(library->symbols);
    library->bytes += symbols_bytes(library->symbols) +
                      elf_file_section(library->file, ".eh_frame").size +
                      elf_file_section(library->file, ".eh_frame_hdr").size;
}

static void site_free(void *item)
{
    frame_unref(((struct site *)item)->frame);
    g_free(item);
}

struct library *library_open(pid_t pid, const struct mapping *mapping)
{
    const int fd = mapping->inode ? mapping_open(pid, mapping) : open_vdso();
    const size_t cut = g_str_has_suffix(mapping->path, DELETED) ? strlen(DELETED) : 0;

    if (fd < 0 && (shortage_note(errno) || !procfs_is_alive(pid)))
        return NULL;

    struct library *library = g_new(struct library, 1);
    *library = (struct library){
        .fd = fd,
        .file = fd >= 0 ? elf_file_open(fd) : NULL,
        .symbols = symbols_new(),
        .path = g_strndup(mapping->path, strlen(mapping->path) - cut),
        .sites = g_hash_table_new_full(NULL, NULL, NULL, site_free),
        .bytes = BYTES_PER_FILE,
    };
    library->cfi = cfi_open(library->file);
    if (library->file)
        read_file(library, pid);
    if (library->description.limit <= library->description.start)
        library->description =
            (struct native_file){.start = mapping->offset,
                                 .limit = mapping->offset + mapping->end - mapping->start,
                                 .offset = mapping->offset};
    library->description.build_id = library->build_id ? library->build_id : "";
    return library;
}

void library_close(struct library *library)
{
    g_hash_table_unref(library->sites);
    symbols_free(library->symbols);
    cfi_close(library->cfi);
    elf_file_close(library->file);
    if (library->fd >= 0)
        close(library->fd);
    g_free(library->build_id);
    g_free(library->path);
    g_free(library);
}

// Without a symbol, it is called after its function's start, so that all of that adds up.
static char *name_at(const struct library *library, uint64_t address, uint64_t function)
{
    const char *symbol = symbols_find(library->symbols, address);
    const char *slash = strrchr(library->path, '/');

    if (symbol)
        return demangle(symbol);
    return g_strdup_printf("%s+0x%" PRIx64, slash ? slash + 1 : library->path,
                           (function ? function : address) - library->description.start +
                               library->description.offset);
}

const struct site *library_site(struct library *library, const struct mapping *mapping,
                                uint64_t address)
{
    const uint64_t offset = address - mapping->start + mapping->offset;
    struct site *site = g_hash_table_lookup(library->sites, GSIZE_TO_POINTER(offset));

    if (site)
        return site;

    const uint64_t in_file = library->file ? elf_file_address(library->file, offset) : UINT64_MAX;
    const uint64_t own = in_file != UINT64_MAX
                             ? in_file
                             : offset - library->description.offset + library->description.start;
    site = g_new0(struct site, 1);
    site->has_step = cfi_find_step(library->cfi, own, &site->step);
    site->function = site->has_step ? cfi_function_start(library->cfi, own) : 0;

    g_autofree char *name = name_at(library, own, site->function);
    site->frame = frame_get_native(name, library->path, &library->description, own);
    g_hash_table_insert(library->sites, GSIZE_TO_POINTER(offset), site);
    library->bytes += BYTES_PER_SITE + strlen(name);
    return site;
}

size_t library_bytes(const struct library *library)
{
    return library->bytes;
}
