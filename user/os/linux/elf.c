#include "os/linux/elf.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "base/containers.h"

enum {
    MAX_SEGMENTS = 256,
    MAX_TABLE_BYTES = 256 << 20,
};

struct image {
    int fd;
    Elf *elf;
    const char *path;
    remote_addr bias; /* from an address in the file to one in the process */
    GElf_Phdr *segments;
};

static void read_segments(struct image *image)
{
    GElf_Phdr segment;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            arrput(image->segments, segment);
}

static remote_addr bias_if(const GElf_Phdr *segment, const struct mapping *mapping)
{
    return (mapping->range.start - mapping->file_offset) - (segment->p_vaddr - segment->p_offset);
}

static bool overlaps(const GElf_Phdr *segment, const struct mapping *mapping)
{
    uint64_t size_bytes = mapping->range.end - mapping->range.start;
    return mapping->file_offset < segment->p_offset + segment->p_filesz &&
           segment->p_offset < mapping->file_offset + size_bytes;
}

/* Whether some other segment of the file is mapped where this bias puts it. */
static bool bias_is_confirmed(const struct image *image, const struct mapping *mappings,
                              size_t count, const struct mapping *data)
{
    for (const struct mapping *other = mappings; other < mappings + count; other++) {
        if (other->writable || other->inode != data->inode || other->device != data->device)
            continue;
        for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
            const GElf_Phdr *segment = &image->segments[i];
            if (!(segment->p_flags & PF_W) && overlaps(segment, other) &&
                bias_if(segment, other) == image->bias)
                return true;
        }
    }
    return false;
}

struct image *image_open(int fd, const struct mapping *mappings, size_t count, size_t data)
{
    AUTO(image) struct image *image = xalloc(sizeof(*image));
    image->fd = fd;
    image->path = mappings[data].path;
    elf_version(EV_CURRENT);
    /* Not mapped, since its owner could cut the file short under us. */
    image->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!image->elf || gelf_getclass(image->elf) != ELFCLASS64)
        return NULL;

    read_segments(image);
    for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if (!(segment->p_flags & PF_W) || !overlaps(segment, &mappings[data]))
            continue;
        image->bias = bias_if(segment, &mappings[data]);
        if (bias_is_confirmed(image, mappings, count, &mappings[data]))
            return TAKE(image);
    }
    return NULL;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    elf_end(image->elf);
    close(image->fd);
    arrfree(image->segments);
    free(image);
}

const char *image_path(const struct image *image)
{
    return image->path;
}

static Elf_Data *table_data(Elf_Scn *section)
{
    GElf_Shdr header;
    return gelf_getshdr(section, &header) && header.sh_size <= MAX_TABLE_BYTES
               ? elf_getdata(section, NULL)
               : NULL;
}

static remote_addr find_in_table(const struct image *image, Elf_Scn *section,
                                 const GElf_Shdr *header, const char *name)
{
    Elf_Data *symbols = table_data(section);
    Elf_Data *names = table_data(elf_getscn(image->elf, header->sh_link));
    if (!symbols || !names || !names->d_buf)
        return 0;
    size_t length = strlen(name);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_name + length >= names->d_size)
            continue;
        const char *text = (const char *)names->d_buf + symbol.st_name;
        /* Link-time optimisation renames a local variable to "name.lto_priv.0". */
        if (*text == *name && memcmp(text, name, length) == 0 && strchr(".", text[length]))
            return image->bias + symbol.st_value;
    }
    return 0;
}

static remote_addr find_in_tables(const struct image *image, uint32_t type, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return find_in_table(image, section, &header, name);
    return 0;
}

remote_addr image_symbol(const struct image *image, const char *name)
{
    remote_addr address = find_in_tables(image, SHT_DYNSYM, name);
    return address ? address : find_in_tables(image, SHT_SYMTAB, name);
}

struct remote_range image_section(const struct image *image, const char *name)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        return (struct remote_range){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        const char *found =
            gelf_getshdr(section, &header) ? elf_strptr(image->elf, names, header.sh_name) : NULL;
        if (found && found[0] == '.' && strcmp(found + 1, name) == 0)
            return (struct remote_range){image->bias + header.sh_addr,
                                         image->bias + header.sh_addr + header.sh_size};
    }
    return (struct remote_range){0};
}

struct remote_range image_code(const struct image *image)
{
    struct remote_range code = {0};
    for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if (!(segment->p_flags & PF_X))
            continue;
        if (!code.end)
            code.start = image->bias + segment->p_vaddr;
        code.end = image->bias + segment->p_vaddr + segment->p_memsz;
    }
    return code;
}

struct remote_range image_constants(const struct image *image)
{
    return image_section(image, "rodata");
}

struct remote_range image_zeroed_data(const struct image *image)
{
    return image_section(image, "bss");
}
