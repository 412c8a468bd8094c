#include "os/macos/macho.h"

#include "base/containers.h"
#include "base/cursor.h"
#include "base/scope.h"

/* The names are those of <mach-o/loader.h> and <mach-o/nlist.h>, which only macOS has. */
#define MH_MAGIC_64 0xfeedfacfU
#define MH_DYLIB_IN_CACHE 0x80000000U

enum {
    LC_SYMTAB = 0x2,
    LC_SEGMENT_64 = 0x19,
    VM_PROT_WRITE = 0x2,
    N_STAB = 0xe0,
    N_TYPE = 0x0e,
    N_SECT = 0x0e,
    NAME_BYTES = 16,
    COMMAND_HEAD_BYTES = 8,
    SECTION_BYTES = 80,
};

enum {
    MAX_IMAGES = 1 << 16,
    MAX_COMMANDS_BYTES = 1 << 20,
    MAX_TABLE_BYTES = 256 << 20,
    MAX_PATH_BYTES = 1024,
    LEAST_PAGE_BYTES = 4096,
};

struct mach_header_64 {
    uint32_t magic, cputype, cpusubtype, filetype, ncmds, sizeofcmds, flags, reserved;
};

struct nlist_64 {
    uint32_t n_strx;
    uint8_t n_type, n_sect;
    uint16_t n_desc;
    uint64_t n_value;
};

/* How dyld's list starts in every version, and its items. */
struct image_list {
    uint32_t version, count;
    remote_addr items;
};

struct listed_image {
    remote_addr header, path;
    uint64_t modified;
};

struct section {
    char name[NAME_BYTES + 1];
    struct remote_range linked;
};

struct image {
    char path[MAX_PATH_BYTES + 1];
    uint64_t slide;           /* from where it was linked to where it is */
    uint64_t linkedit_origin; /* where offset 0 would be linked, going by __LINKEDIT */
    uint64_t data_bytes;
    struct section *sections; /* stb_ds array */
    struct {
        uint32_t symoff, nsyms, stroff, strsize;
    } symtab;
    struct nlist_64 *symbols; /* NULL if they or the names cannot be read */
    char *names;              /* with a NUL added */
};

static void image_free(struct image *image)
{
    if (!image)
        return;
    arrfree(image->sections);
    free(image->symbols);
    free(image->names);
    free(image);
}
DEFINE_AUTO(image)

/* Adds a NUL. Returns NULL if it is too large or cannot be read. */
static void *fetch(struct memory *memory, remote_addr from, uint64_t size_bytes, size_t limit_bytes)
{
    if (size_bytes > limit_bytes)
        return NULL;
    AUTO(heap) void *bytes = xalloc(size_bytes + 1);
    return memory_read(memory, from, bytes, size_bytes) ? TAKE(bytes) : NULL;
}

static void take_name(struct cursor *cursor, char name[NAME_BYTES + 1])
{
    struct cursor bytes = cursor_take(cursor, NAME_BYTES);
    memset(name, 0, NAME_BYTES + 1);
    if (!bytes.failed)
        memcpy(name, bytes.at, NAME_BYTES);
}

static struct section parse_section(struct cursor fields)
{
    struct section section;
    take_name(&fields, section.name);
    cursor_take(&fields, NAME_BYTES); /* its segment's */
    section.linked.start = cursor_unsigned(&fields, 8);
    section.linked.end = section.linked.start + cursor_unsigned(&fields, 8);
    return section;
}

static void parse_segment(struct cursor *fields, remote_addr header, struct image *image)
{
    char name[NAME_BYTES + 1];
    take_name(fields, name);
    uint64_t vmaddr = cursor_unsigned(fields, 8);
    cursor_take(fields, 8); /* vmsize */
    uint64_t fileoff = cursor_unsigned(fields, 8);
    uint64_t filesize = cursor_unsigned(fields, 8);
    cursor_take(fields, 4); /* maxprot */
    uint64_t initprot = cursor_unsigned(fields, 4);
    uint64_t nsects = cursor_unsigned(fields, 4);
    cursor_take(fields, 4); /* flags */

    if (strcmp(name, "__TEXT") == 0)
        image->slide = header - vmaddr;
    if (strcmp(name, "__LINKEDIT") == 0)
        image->linkedit_origin = vmaddr - fileoff;
    if (initprot & VM_PROT_WRITE)
        image->data_bytes += filesize;
    for (uint64_t i = 0; i < nsects && !fields->failed; i++)
        arrput(image->sections, parse_section(cursor_take(fields, SECTION_BYTES)));
}

static bool parse_commands(struct cursor commands, remote_addr header, struct image *image)
{
    while (cursor_has_more(&commands)) {
        uint64_t kind = cursor_unsigned(&commands, 4);
        uint64_t size_bytes = cursor_unsigned(&commands, 4);
        struct cursor fields = cursor_take(&commands, size_bytes - COMMAND_HEAD_BYTES);
        if (kind == LC_SEGMENT_64) {
            parse_segment(&fields, header, image);
        } else if (kind == LC_SYMTAB) {
            image->symtab.symoff = (uint32_t)cursor_unsigned(&fields, 4);
            image->symtab.nsyms = (uint32_t)cursor_unsigned(&fields, 4);
            image->symtab.stroff = (uint32_t)cursor_unsigned(&fields, 4);
            image->symtab.strsize = (uint32_t)cursor_unsigned(&fields, 4);
        }
        if (fields.failed)
            return false;
    }
    return true;
}

/* The system's own libraries share one vast table of names, and none of them is CPython 3. */
static struct image *image_open(struct memory *memory, remote_addr at)
{
    struct mach_header_64 header;
    if (!memory_read(memory, at, &header, sizeof(header)) || header.magic != MH_MAGIC_64 ||
        header.flags & MH_DYLIB_IN_CACHE)
        return NULL;
    AUTO(heap)
    uint8_t *bytes = fetch(memory, at + sizeof(header), header.sizeofcmds, MAX_COMMANDS_BYTES);
    if (!bytes)
        return NULL;
    AUTO(image) struct image *image = xalloc(sizeof(*image));
    struct cursor commands = {bytes, bytes + header.sizeofcmds, false};
    return parse_commands(commands, at, image) ? TAKE(image) : NULL;
}

static void fetch_symbols(struct memory *memory, struct image *image)
{
    remote_addr origin = image->slide + image->linkedit_origin;
    image->names =
        fetch(memory, origin + image->symtab.stroff, image->symtab.strsize, MAX_TABLE_BYTES);
    if (image->names)
        image->symbols = fetch(memory, origin + image->symtab.symoff,
                               image->symtab.nsyms * sizeof(struct nlist_64), MAX_TABLE_BYTES);
}

/* The string can end with its mapping, so each page is read apart. */
static void fetch_path(struct memory *memory, remote_addr from, struct image *image)
{
    size_t first_bytes = MIN(MAX_PATH_BYTES, LEAST_PAGE_BYTES - from % LEAST_PAGE_BYTES);
    if (memory_read(memory, from, image->path, first_bytes) && strlen(image->path) == first_bytes)
        memory_read(memory, from + first_bytes, image->path + first_bytes,
                    MAX_PATH_BYTES - first_bytes);
}

bool macho_visit_images(struct memory *memory, remote_addr all_image_infos, size_t least_data_bytes,
                        struct image_budget *budget,
                        bool (*visit)(const struct image *image, void *context), void *context)
{
    struct image_list list;
    if (!memory_read(memory, all_image_infos, &list, sizeof(list)) || !list.items)
        return false;
    AUTO(heap)
    struct listed_image *items =
        fetch(memory, list.items, list.count * sizeof(*items), MAX_IMAGES * sizeof(*items));
    /* dyld frees the items when it needs room for more. */
    struct image_list again;
    if (!items || !memory_read(memory, all_image_infos, &again, sizeof(again)) ||
        again.items != list.items || again.count != list.count)
        return false;
    for (uint32_t i = 0; i < list.count && image_budget_allows(budget); i++) {
        AUTO(image) struct image *image = image_open(memory, items[i].header);
        if (!image || image->data_bytes < least_data_bytes)
            continue;
        fetch_path(memory, items[i].path, image);
        fetch_symbols(memory, image);
        if (!visit(image, context))
            break;
    }
    return true;
}

const char *image_path(const struct image *image)
{
    return image->path;
}

/* The compiler puts an underscore before each name. */
remote_addr image_symbol(const struct image *image, const char *name)
{
    for (uint32_t i = 0; image->symbols && i < image->symtab.nsyms; i++) {
        const struct nlist_64 *symbol = &image->symbols[i];
        if ((symbol->n_type & (N_STAB | N_TYPE)) != N_SECT ||
            symbol->n_strx >= image->symtab.strsize)
            continue;
        const char *spelled = image->names + symbol->n_strx;
        if (spelled[0] == '_' && strcmp(spelled + 1, name) == 0)
            return symbol->n_value + image->slide;
    }
    return 0;
}

/* With two-level names, an image's references to its own variables are never bound elsewhere. */
remote_addr image_binding(const struct image *image, const char *name)
{
    (void)image, (void)name;
    return 0;
}

struct remote_range image_section(const struct image *image, const char *name)
{
    for (ptrdiff_t i = 0; i < arrlen(image->sections); i++) {
        struct remote_range linked = image->sections[i].linked;
        if (strcmp(image->sections[i].name, name) == 0)
            return (struct remote_range){linked.start + image->slide, linked.end + image->slide};
    }
    return (struct remote_range){0};
}

struct remote_range image_code(const struct image *image)
{
    return image_section(image, "__text");
}

struct remote_range image_constants(const struct image *image)
{
    return image_section(image, "__cstring");
}

/* Static variables are in one section and global ones in its neighbour, in either order. */
struct remote_range image_zeroed_data(const struct image *image)
{
    struct remote_range statics = image_section(image, "__bss");
    struct remote_range globals = image_section(image, "__common");
    if (!statics.start || !globals.start)
        return statics.start ? statics : globals;
    return (struct remote_range){MIN(statics.start, globals.start), MAX(statics.end, globals.end)};
}
