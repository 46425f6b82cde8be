#include "image.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "format/gunzip.h"
#include "format/gzip.h"

#define PAGE      4096
#define MAX_BYTES (64U << 20)
// A file is these fields as words, then each page after its address, all gzipped.
#define WIDE_FIELDS(ruby)                                                                          \
    {                                                                                              \
        &(ruby).bias, &(ruby).binary.segments.code.start, &(ruby).binary.segments.code.size,       \
            &(ruby).binary.segments.data.start, &(ruby).binary.segments.data.size,                 \
            &(ruby).binary.segments.tls_size, &(ruby).binary.variables[VARIABLE_OBJECT_CLASS],     \
            &(ruby).binary.variables[VARIABLE_VM], &(ruby).binary.variables[VARIABLE_ENVIRON],     \
            &(ruby).binary.environ_import                                                          \
    }

static struct image *current;

struct image *image_new(void)
{
    struct image *image = g_new0(struct image, 1);

    image->pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return image;
}

void image_free(struct image *image)
{
    g_hash_table_unref(image->pages);
    g_free(image);
}

static const uint8_t *take(const uint8_t *from, void *to, size_t size)
{
    memcpy(to, from, size);
    return from + size;
}

struct image *image_load(const char *path)
{
    struct image *image = image_new();
    uint64_t *const fields[] = WIDE_FIELDS(image->ruby);
    char *content;
    size_t size;

    if (!g_file_get_contents(path, &content, &size, NULL))
        g_error("cannot read %s; run this from the top of the source tree", path);

    g_autoptr(GBytes) file = g_bytes_new_take(content, size);
    g_autoptr(gunzip_t) plain = gunzip_new(file);
    const uint8_t *at = gunzip_peek(plain, MAX_BYTES, &size);
    const uint8_t *const end = at + size;

    at = take(at, &image->ruby.binary.version, sizeof(struct ruby_version));
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        at = take(at, fields[i], sizeof(uint64_t));
    while (at < end) {
        void *page = g_malloc(PAGE);
        void *address;

        at = take(take(at, &address, sizeof(address)), page, PAGE);
        g_hash_table_insert(image->pages, address, page);
    }
    return image;
}

static void write_page(void *address, void *page, void *gzip)
{
    gzip_write(gzip, (const uint8_t *)&address, sizeof(address));
    gzip_write(gzip, page, PAGE);
}

void image_save(const struct image *image, const char *path)
{
    const uint64_t *const fields[] = WIDE_FIELDS(image->ruby);
    struct gzip *gzip = gzip_new();

    gzip_write(gzip, (const uint8_t *)&image->ruby.binary.version, sizeof(struct ruby_version));
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        gzip_write(gzip, (const uint8_t *)fields[i], sizeof(uint64_t));
    g_hash_table_foreach(image->pages, write_page, gzip);

    g_autoptr(GBytes) file = gzip_finish(gzip);
    if (!g_file_set_contents(path, g_bytes_get_data(file, NULL), g_bytes_get_size(file), NULL))
        g_error("cannot write %s", path);
}

void image_use(struct image *image)
{
    current = image;
}

static uint8_t *byte_at(uint64_t address)
{
    uint8_t *page = g_hash_table_lookup(current->pages, GSIZE_TO_POINTER(address / PAGE * PAGE));

    return page ? page + address % PAGE : NULL;
}

uint64_t *image_word(uint64_t address)
{
    return (uint64_t *)byte_at(address & ~UINT64_C(7));
}

// Within one page.
static void record(uint64_t address, void *buffer, size_t size)
{
    const struct iovec local = {buffer, size};
    const struct iovec remote = {GSIZE_TO_POINTER(address), size};

    if (process_vm_readv(current->source, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return;
    if (!byte_at(address))
        g_hash_table_insert(current->pages, GSIZE_TO_POINTER(address / PAGE * PAGE),
                            g_malloc0(PAGE));

    uint8_t *to = byte_at(address);
    if (to)
        memcpy(to, buffer, size);
}

static size_t read_some(uint64_t address, uint8_t *to, size_t size)
{
    size_t got = 0;

    while (got < size) {
        const size_t part = MIN(size - got, PAGE - (address + got) % PAGE);

        if (current->source)
            record(address + got, to + got, part);

        const uint8_t *from = byte_at(address + got);
        if (!from)
            break;
        memcpy(to + got, from, part);
        got += part;
    }
    if (got && current->reads)
        g_array_append_vals(current->reads, &(struct image_read){address, got}, 1);
    errno = EFAULT;
    return got;
}

struct memory memory_open(pid_t pid)
{
    return (struct memory){.pid = pid};
}

void memory_close(struct memory *memory G_GNUC_UNUSED)
{
}

bool memory_read(const struct memory *memory G_GNUC_UNUSED, uint64_t address, void *to, size_t size)
{
    return read_some(address, to, size) == size;
}

size_t memory_read_words(const struct memory *memory G_GNUC_UNUSED, uint64_t address, uint64_t *to,
                         size_t count)
{
    return read_some(address, (uint8_t *)to, count * sizeof(*to)) / sizeof(*to);
}

uint64_t memory_word(const struct memory *memory, uint64_t address)
{
    uint64_t word = 0;

    return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_holds_text(const struct memory *memory, uint64_t address, const char *text)
{
    const size_t size = strlen(text) + 1;
    g_autofree char *found = g_malloc(size);

    return memory_read(memory, address, found, size) && memcmp(found, text, size) == 0;
}
