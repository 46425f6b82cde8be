#include "native/library.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "native/demangle.h"
#include "native/symbols.h"

#define DELETED        " (deleted)"
#define BYTES_PER_SITE (sizeof(struct site) + 128) // with its frame
#define BYTES_PER_FILE (256U << 10)                // which also bounds the descriptors

struct library {
    int handle;
    struct elf_file *file; // NULL if it is none that we can read
    struct cfi *cfi;
    struct symbols *symbols;
    char *path;
    char *build_id;
    struct native_file description;
    GHashTable *sites; // by offset in the file
    size_t bytes;
};

static void add_symbol(const char *name, struct elf_range range, void *symbols)
{
    if (range.size)
        symbols_add(symbols, name, range);
}

// Through a handle of its own, since libelf keeps the tables that it has read.
static void add_symbols(struct library *library, int fd)
{
    g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_open(fd) : NULL;

    if (!file)
        return;
    elf_file_each_function(file, false, add_symbol, library->symbols);
    elf_file_each_function(file, true, add_symbol, library->symbols);
}

static void read_files(struct library *library, const struct library_files *files)
{
    const struct elf_segments *segments = elf_file_segments(library->file);

    library->build_id = elf_file_build_id(library->file);
    library->description.start = segments->code.start;
    library->description.limit = segments->code.start + segments->code.size;
    library->description.offset = segments->code.start - segments->code_skew;
    add_symbols(library, files->copy);
    add_symbols(library, files->debug_copy);
    symbols_sort(library->symbols);
    library->bytes += symbols_bytes(library->symbols) +
                      elf_file_section(library->file, ".eh_frame").size +
                      elf_file_section(library->file, ".eh_frame_hdr").size;
    // All that is needed has been read, and the copies take memory.
    elf_cntl(elf_file_handle(library->file), ELF_C_FDDONE);
}

static void site_free(void *item)
{
    frame_unref(((struct site *)item)->frame);
    g_free(item);
}

struct library *library_open(const struct mapping *mapping, struct library_files *files)
{
    const size_t cut = g_str_has_suffix(mapping->path, DELETED) ? strlen(DELETED) : 0;
    struct library *library = g_new(struct library, 1);
    *library = (struct library){
        .handle = files->handle,
        .file = files->copy >= 0 ? elf_file_open(files->copy) : NULL,
        .symbols = symbols_new(),
        .path = g_strndup(mapping->path, strlen(mapping->path) - cut),
        .sites = g_hash_table_new_full(NULL, NULL, NULL, site_free),
        .bytes = BYTES_PER_FILE,
    };
    library->cfi = cfi_open(library->file);
    if (library->file)
        read_files(library, files);
    files->handle = -1;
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
    if (library->handle >= 0)
        close(library->handle);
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
