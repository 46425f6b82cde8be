#include "process/elf_file.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "bpf/arch.h"

#define MAX_SEGMENTS   64
#define MAX_SECTIONS   1024
#define MAX_TABLE_SIZE (16U << 20)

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
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == ARCH_ELF_MACHINE &&
           header->e_phnum <= MAX_SEGMENTS && header->e_shnum <= MAX_SECTIONS &&
           (header->e_shnum > 0 || header->e_shoff == 0);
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

    return section && gelf_getshdr(section, &header) && header.sh_size <= MAX_TABLE_SIZE &&
           !(header.sh_flags & SHF_COMPRESSED);
}

static void search_table(const struct elf_file *file, Elf_Scn *table, size_t strings,
                         const char *const *names, uint64_t *addresses, size_t count)
{
    if (!is_modest(table) || !is_modest(elf_getscn(file->elf, strings)))
        return;
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT)
            continue;
        const char *name = elf_strptr(file->elf, strings, symbol.st_name);
        for (size_t wanted = 0; name && wanted < count; wanted++) {
            if (!addresses[wanted] && strcmp(name, names[wanted]) == 0)
                addresses[wanted] = symbol.st_value;
        }
    }
}

void elf_file_find_symbols(const struct elf_file *file, bool private, const char *const *names,
                           uint64_t *addresses, size_t count)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) &&
            header.sh_type == (private ? SHT_SYMTAB : SHT_DYNSYM)) {
            search_table(file, section, header.sh_link, names, addresses, count);
            return;
        }
    }
}

static uint64_t search_relocations(const struct elf_file *file, Elf_Scn *section, Elf_Scn *table,
                                   const char *name)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (!is_modest(section) || !is_modest(table) || !gelf_getshdr(table, &header) ||
        !is_modest(elf_getscn(file->elf, header.sh_link)))
        return 0;
    Elf_Data *relocations = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(table, NULL);
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        if (GELF_R_TYPE(relocation.r_info) == ARCH_ELF_IMPORT &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
            g_strcmp0(elf_strptr(file->elf, header.sh_link, symbol.st_name), name) == 0)
            return relocation.r_offset;
    }
    return 0;
}

uint64_t elf_file_find_import(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;

    // Variables are in the first table of relocations; a second has only functions.
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
            return search_relocations(file, section, elf_getscn(file->elf, header.sh_link), name);
    }
    return 0;
}

struct elf_range elf_file_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(file->elf, &names) != 0 || !is_modest(elf_getscn(file->elf, names)))
        return (struct elf_range){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) &&
            g_strcmp0(elf_strptr(file->elf, names, header.sh_name), name) == 0)
            return (struct elf_range){header.sh_addr, header.sh_size};
    }
    return (struct elf_range){0};
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
    for (size_t i = 0; i < file->load_count; i++) {
        const GElf_Phdr *load = &file->loads[i];
        const uint64_t offset = address - load->p_vaddr;

        if (offset < load->p_filesz)
            return pread(file->fd, to, size, (off_t)(load->p_offset + offset)) == (ssize_t)size;
    }
    return false;
}
