/* os/image.h for PE images, read from the target's memory, where an offset is an address. */

#include "os/windows/handles.h"

#include <psapi.h>
#include <string.h>

#include "base/containers.h"

enum {
    MAX_MODULES = 8192,
    MAX_SECTIONS = 96,
    MAX_EXPORTS_BYTES = 16 << 20,
    MAX_PATH_BYTES = 4096,
};

struct image {
    remote_addr base;
    char path[MAX_PATH_BYTES];
    IMAGE_NT_HEADERS64 headers;
    IMAGE_SECTION_HEADER sections[MAX_SECTIONS];
    char *exports; /* the directory, with its tables and names, and a NUL after them */
    IMAGE_DATA_DIRECTORY exports_at;
};

static bool read_headers(struct memory *memory, struct image *image)
{
    IMAGE_DOS_HEADER stub;
    if (!memory_read(memory, image->base, &stub, sizeof(stub)))
        return false;
    remote_addr at = image->base + (uint32_t)stub.e_lfanew;
    const IMAGE_FILE_HEADER *file = &image->headers.FileHeader;
    return memory_read(memory, at, &image->headers, sizeof(image->headers)) &&
           image->headers.Signature == IMAGE_NT_SIGNATURE &&
           image->headers.OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC &&
           file->NumberOfSections <= MAX_SECTIONS &&
           memory_read(memory,
                       at + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) +
                           file->SizeOfOptionalHeader,
                       image->sections, file->NumberOfSections * sizeof(*image->sections));
}

static char *read_exports(struct memory *memory, struct image *image)
{
    IMAGE_DATA_DIRECTORY at =
        image->headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT];
    if (at.Size < sizeof(IMAGE_EXPORT_DIRECTORY) || at.Size > MAX_EXPORTS_BYTES)
        return NULL;
    AUTO(heap) char *exports = xalloc(at.Size + 1);
    image->exports_at = at;
    return memory_read(memory, image->base + at.VirtualAddress, exports, at.Size) ? TAKE(exports)
                                                                                  : NULL;
}

/* Returns NULL unless all of it lies among the exports. */
static const char *among_exports(const struct image *image, uint64_t offset, size_t size_bytes)
{
    uint64_t start = image->exports_at.VirtualAddress;
    bool is_within = offset >= start && offset + size_bytes <= start + image->exports_at.Size;
    return is_within ? image->exports + (offset - start) : NULL;
}

/* Returns 0 for an entry that is out of bounds. */
static uint32_t table_entry(const struct image *image, uint32_t table, uint64_t index, size_t width)
{
    uint32_t value = 0;
    const char *entry = among_exports(image, table + index * width, width);
    if (entry)
        memcpy(&value, entry, width);
    return value;
}

const char *image_path(const struct image *image)
{
    return image->path;
}

remote_addr image_symbol(const struct image *image, const char *name)
{
    const IMAGE_EXPORT_DIRECTORY *tables = (const void *)image->exports;
    for (uint32_t i = 0; tables && i < MIN(tables->NumberOfNames, image->exports_at.Size); i++) {
        const char *known =
            among_exports(image, table_entry(image, tables->AddressOfNames, i, 4), 1);
        if (!known || strcmp(known, name) != 0)
            continue;
        uint32_t ordinal = table_entry(image, tables->AddressOfNameOrdinals, i, 2);
        uint32_t offset = table_entry(image, tables->AddressOfFunctions, ordinal, 4);
        /* One that points among the exports is forwarded to another DLL, as python3.dll's are. */
        return offset && !among_exports(image, offset, 1) ? image->base + offset : 0;
    }
    return 0;
}

/* A DLL's variables are never copied into the program. */
remote_addr image_binding(const struct image *image, const char *name)
{
    (void)image;
    (void)name;
    return 0;
}

/* Names are cut to eight bytes, so "PyRuntime" is "PyRuntim". */
static const IMAGE_SECTION_HEADER *find_section(const struct image *image, const char *name)
{
    for (int i = 0; i < image->headers.FileHeader.NumberOfSections; i++) {
        const char *known = (const char *)image->sections[i].Name;
        size_t dot = known[0] == '.';
        if (strncmp(known + dot, name, IMAGE_SIZEOF_SHORT_NAME - dot) == 0)
            return &image->sections[i];
    }
    return NULL;
}

struct remote_range image_section(const struct image *image, const char *name)
{
    const IMAGE_SECTION_HEADER *section = find_section(image, name);
    if (!section)
        return (struct remote_range){0};
    remote_addr start = image->base + section->VirtualAddress;
    return (struct remote_range){start, start + section->Misc.VirtualSize};
}

struct remote_range image_code(const struct image *image)
{
    return image_section(image, "text");
}

struct remote_range image_constants(const struct image *image)
{
    return image_section(image, "rdata");
}

/* Microsoft's linker keeps them at the end of the others, and does not say where they begin. */
struct remote_range image_zeroed_data(const struct image *image)
{
    return image_section(image, "data");
}

struct error *process_visit_images(struct process *process, size_t least_data_bytes,
                                   bool (*visit)(const struct image *image, void *context),
                                   void *context)
{
    BOOL is_32_bit = FALSE;
    if (IsWow64Process(process->handle, &is_32_bit) && is_32_bit && !process_is_launcher(process))
        return error_new(ERROR_UNSUPPORTED,
                         "process %d is a 32-bit program. Run it on a 64-bit Python.",
                         process->pid);

    /* This fails while the process starts, and then there is nothing to see yet. */
    HMODULE modules[MAX_MODULES];
    DWORD size_bytes = 0;
    if (!EnumProcessModules(process->handle, modules, sizeof(modules), &size_bytes))
        return NULL;
    for (size_t i = 0; i < MIN(size_bytes, sizeof(modules)) / sizeof(*modules); i++) {
        struct image image = {.base = (remote_addr)modules[i]};
        const IMAGE_SECTION_HEADER *data =
            read_headers(&process->memory, &image) ? find_section(&image, "data") : NULL;
        if (!data || data->SizeOfRawData < least_data_bytes)
            continue;
        AUTO(heap) char *exports = image.exports = read_exports(&process->memory, &image);
        GetModuleFileNameExA(process->handle, modules[i], image.path, sizeof(image.path) - 1);
        if (!visit(&image, context))
            break;
    }
    return NULL;
}
