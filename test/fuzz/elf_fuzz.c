// The input is a file that a target has mapped: as a Ruby, and as a library to unwind and name.
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"
#include "native/library.h"
#include "process/elf_sites.h"
#include "ruby/binary.h"

#define BASE          0x10000000
#define MAX_FUNCTIONS 16
#define MAX_SITES     48

static void add_function(const char *name G_GNUC_UNUSED, struct elf_range range, void *functions)
{
    if (((GArray *)functions)->len < MAX_FUNCTIONS)
        g_array_append_val((GArray *)functions, range);
}

static void read_sites(const struct elf_file *file, const GArray *functions)
{
    g_autoptr(GArray) notes = elf_usdt_notes(file);
    struct probe_operand operand;

    for (guint i = 0; i < notes->len; i++) {
        for (size_t index = 0; index < 3; index++)
            usdt_operand(g_array_index(notes, struct usdt_note, i).arguments, index, &operand);
    }
    for (guint i = 0; i < functions->len; i++)
        g_array_unref(elf_returns(file, g_array_index(functions, struct elf_range, i)));
}

static void unwind_at(struct library *library, const struct mapping *mapping, uint64_t offset)
{
    static struct raw_native native = {.stack_start = BASE, .stack_size = sizeof(native.stack)};
    const struct site *site = library_site(library, mapping, BASE + offset);

    for (size_t i = 0; i < G_N_ELEMENTS(native.registers); i++)
        native.registers[i] = BASE + 64;

    struct cfi_state state = cfi_state_of(&native);
    if (site->has_step)
        cfi_take_step(&site->step, &state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int fd = fuzz_set_proc_file(data, size);
    struct stat info;

    g_assert_cmpint(fstat(fd, &info), ==, 0);

    const struct mapping mapping = {
        .start = BASE, .end = 2 * BASE, .inode = info.st_ino, .path = "/x.so"};
    g_autoptr(elf_file_t) file = elf_file_open(fd);
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct elf_range));
    struct library *library = library_open(&mapping, &(struct library_files){-1, fd, fd});

    g_assert_nonnull(library);
    ruby_binary_read(fd, &(struct ruby_binary){0});
    unwind_at(library, &mapping, size / 2);
    if (file) {
        const struct elf_range text = elf_file_section(file, ".text");

        elf_file_each_function(file, false, add_function, functions);
        read_sites(file, functions);
        ruby_sites_find(file, &(struct ruby_version){3, 2, 0}, &(struct ruby_sites){0});
        for (uint64_t i = 0; i < MAX_SITES; i++)
            unwind_at(library, &mapping,
                      elf_file_offset(file, text.start + i * text.size / MAX_SITES));
    }
    library_close(library);
    return 0;
}
