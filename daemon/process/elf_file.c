#include "process/elf_file.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include <elfutils/libdwelf.h>

#include "bpf/arch.h"

#define MAX_SEGMENTS      64
#define MAX_SECTIONS      1024
#define MAX_BUILD_ID_SIZE 64

struct elf_file {
    int fd;
    Elf *elf;
    struct elf_segments segments;
    size_t load_count;
    GElf_Phdr loads[MAX_SEGMENTS];
};

static void add_load(struct elf_file *file, const GElf_Phdr *header)
{
    struct elf_segments *segments = &file->segments;
    const struct elf_range range = {header->p_vaddr, header->p_memsz};

    file->loads[file->load_count++] = *header;
    if ((header->p_flags & PF_X) && range.size > segments->code.size) {
        segments->code = range;
        segments->code_skew = header->p_vaddr - header->p_offset;
    }
    // Some linkers give the relocated constants a segment of their own, which comes first.
    if (header->p_flags & PF_W)
        segments->data = range;
}

static void read_segments(struct elf_file *file, const GElf_Ehdr *elf_header)
{
    struct elf_segments *segments = &file->segments;
    uint64_t constants_end = 0;
    GElf_Phdr header;

    segments->is_program = elf_header->e_type == ET_EXEC;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &header); i++) {
        if (header.p_type == PT_LOAD)
            add_load(file, &header);
        else if (header.p_type == PT_INTERP)
            segments->is_program = true;
        else if (header.p_type == PT_TLS)
            segments->tls_size = header.p_memsz;
        else if (header.p_type == PT_GNU_RELRO)
            constants_end = header.p_vaddr + header.p_memsz;
    }
    const uint64_t skipped = constants_end - segments->data.start;
    if (skipped < segments->data.size) {
        segments->data.start += skipped;
        segments->data.size -= skipped;
    }
}

// libelf allocates for every section as it opens a file, so bound their number first.
static bool is_plausible(int fd, Elf64_Ehdr *header)
{
    return pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_machine == ARCH_ELF_MACHINE && header->e_phnum <= MAX_SEGMENTS &&
           header->e_shnum <= MAX_SECTIONS && (header->e_shnum > 0 || header->e_shoff == 0);
}

struct elf_file *elf_file_open(int fd)
{
    Elf64_Ehdr header;

    if (!is_plausible(fd, &header) || elf_version(EV_CURRENT) == EV_NONE)
        return NULL;
    // Not mapped: a file cut short under us would raise SIGBUS.
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!elf)
        return NULL;

    struct elf_file *file = g_new0(struct elf_file, 1);
    file->fd = fd;
    file->elf = elf;
    read_segments(file, &header);
    return file;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    g_free(file);
}

const struct elf_segments *elf_file_segments(const struct elf_file *file)
{
    return &file->segments;
}

static bool is_modest(Elf_Scn *section)
{
    GElf_Shdr header;

    return section && gelf_getshdr(section, &header) && header.sh_size <= ELF_MAX_TABLE_SIZE &&
           !(header.sh_flags & SHF_COMPRESSED);
}

// In a table that does not end in a NUL, libelf searches all of it for each name.
static bool is_modest_text(const struct elf_file *file, size_t index)
{
    Elf_Scn *section = elf_getscn(file->elf, index);
    const Elf_Data *data = is_modest(section) ? elf_rawdata(section, NULL) : NULL;

    return data && data->d_buf && data->d_size && !((const char *)data->d_buf)[data->d_size - 1];
}

static void each_symbol(const struct elf_file *file, uint32_t table_type, int symbol_type,
                        void (*visit)(const char *name, struct elf_range range, void *data),
                        void *data)
{
    Elf_Scn *table = NULL;
    GElf_Shdr header = {0};
    GElf_Sym symbol;

    while ((table = elf_nextscn(file->elf, table)) &&
           !(gelf_getshdr(table, &header) && header.sh_type == table_type))
        continue;
    if (!is_modest(table) || !is_modest_text(file, header.sh_link))
        return;
    Elf_Data *symbols = elf_getdata(table, NULL);
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != symbol_type)
            continue;
        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
        if (name)
            visit(name, (struct elf_range){symbol.st_value, symbol.st_size}, data);
    }
}

struct wanted_symbols {
    const char *const *names;
    uint64_t *addresses;
    size_t count;
};

static void keep_if_wanted(const char *name, struct elf_range range, void *data)
{
    const struct wanted_symbols *wanted = data;

    for (size_t i = 0; i < wanted->count; i++) {
        if (!wanted->addresses[i] && strcmp(name, wanted->names[i]) == 0)
            wanted->addresses[i] = range.start;
    }
}

void elf_file_find_symbols(const struct elf_file *file, bool private, const char *const *names,
                           uint64_t *addresses, size_t count)
{
    each_symbol(file, private ? SHT_SYMTAB : SHT_DYNSYM, STT_OBJECT, keep_if_wanted,
                &(struct wanted_symbols){names, addresses, count});
}

void elf_file_each_function(const struct elf_file *file, bool private,
                            void (*visit)(const char *name, struct elf_range range, void *data),
                            void *data)
{
    each_symbol(file, private ? SHT_SYMTAB : SHT_DYNSYM, STT_FUNC, visit, data);
}

static uint64_t search_relocations(const struct elf_file *file, Elf_Scn *section, Elf_Scn *table,
                                   uint32_t type, const char *name)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (!is_modest(section) || !is_modest(table) || !gelf_getshdr(table, &header) ||
        !is_modest_text(file, header.sh_link))
        return 0;
    Elf_Data *relocations = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(table, NULL);
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        if (GELF_R_TYPE(relocation.r_info) == type &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
            g_strcmp0(elf_strptr(file->elf, header.sh_link, symbol.st_name), name) == 0)
            return relocation.r_offset;
    }
    return 0;
}

// The first table of relocations has what the code uses directly, and a second what its stubs do.
static uint64_t find_import(const struct elf_file *file, unsigned table, uint32_t type,
                            const char *name)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA && table-- == 0)
            return search_relocations(file, section, elf_getscn(file->elf, header.sh_link), type,
                                      name);
    }
    return 0;
}

uint64_t elf_file_find_import(const struct elf_file *file, const char *name)
{
    return find_import(file, 0, ARCH_ELF_IMPORT, name);
}

uint64_t elf_file_find_stub_import(const struct elf_file *file, const char *name)
{
    return find_import(file, 1, ARCH_ELF_STUB_IMPORT, name);
}

static Elf_Scn *next_named(const struct elf_file *file, Elf_Scn *section, const char *name)
{
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(file->elf, &names) != 0 || !is_modest_text(file, names))
        return NULL;
    while ((section = elf_nextscn(file->elf, section))) {
        if (gelf_getshdr(section, &header) &&
            g_strcmp0(elf_strptr(file->elf, names, header.sh_name), name) == 0)
            break;
    }
    return section;
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name)
{
    Elf_Scn *section = next_named(file, NULL, name);

    return is_modest(section) ? section : NULL;
}

struct elf_range elf_file_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;

    if (!gelf_getshdr(elf_file_find_section(file, name), &header))
        return (struct elf_range){0};
    return (struct elf_range){header.sh_addr, header.sh_size};
}

Elf *elf_file_handle(const struct elf_file *file)
{
    return file->elf;
}

uint64_t elf_file_offset(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->load_count; i++) {
        const GElf_Phdr *load = &file->loads[i];
        if (address - load->p_vaddr < load->p_filesz)
            return load->p_offset + (address - load->p_vaddr);
    }
    return UINT64_MAX;
}

uint64_t elf_file_address(const struct elf_file *file, uint64_t offset)
{
    for (size_t i = 0; i < file->load_count; i++) {
        if (offset - file->loads[i].p_offset < file->loads[i].p_filesz)
            return offset - file->loads[i].p_offset + file->loads[i].p_vaddr;
    }
    return UINT64_MAX;
}

// To find a build id, libdw reads every section of notes whole, and they may overlap. In a file
// without sections it would read segments, whose sizes nothing here has checked.
static bool has_modest_notes(const struct elf_file *file)
{
    uint64_t total = 0;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE)
            continue;
        if (!is_modest(section))
            return false;
        total += header.sh_size;
    }
    return total > 0 && total <= ELF_MAX_TABLE_SIZE;
}

char *elf_file_build_id(const struct elf_file *file)
{
    const void *id = NULL;
    const ssize_t size = has_modest_notes(file) ? dwelf_elf_gnu_build_id(file->elf, &id) : 0;

    if (size < 2 || size > MAX_BUILD_ID_SIZE)
        return NULL;

    GString *text = g_string_new(NULL);
    for (ssize_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)id)[i]);
    return g_string_free(text, FALSE);
}

bool elf_file_has_modest_frames(const struct elf_file *file)
{
    Elf_Scn *table = next_named(file, NULL, ".eh_frame_hdr");

    // Of several tables, libdw would take the last.
    return elf_file_find_section(file, ".eh_frame") &&
           (!table || (is_modest(table) && !next_named(file, table, ".eh_frame_hdr")));
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
    return pread(file->fd, to, size, (off_t)elf_file_offset(file, address)) == (ssize_t)size;
}
