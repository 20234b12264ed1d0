/* NVIDIA does not document the container. This is the layout that CUDA 13.0 writes. */
#include "tests/cuda_driver/fatbin.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "\x50\xed\x55\xba"

struct header {
    char magic[4];
    uint16_t version, header_size;
    uint64_t size; /* of the entries that follow */
};

struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, unused[2], capability;
};

enum {
    PTX = 1,
    CUBIN = 2
};

static bool holds(const struct code *code, uint64_t offset, uint64_t size)
{
    return offset <= code->size && size <= code->size - offset;
}

static bool read_at(const struct code *code, uint64_t offset, void *target, size_t size)
{
    if (!holds(code, offset, size))
        return false;
    memcpy(target, code->bytes + offset, size);
    return true;
}

static CUresult bad_image(const char *problem)
{
    return violation(CUDA_ERROR_INVALID_IMAGE, "image", "%s", problem);
}

/* 0 if it does not suit. Any cubin comes before PTX, and the newer before the older. */
static unsigned merit(const struct entry *entry, unsigned capability)
{
    if (entry->capability > capability)
        return 0;
    if (entry->kind == PTX)
        return entry->capability;
    return entry->capability / 10 == capability / 10 ? capability + entry->capability : 0;
}

static bool is_sound(const struct code *code)
{
    if (code->ptx)
        return memmem(code->bytes, code->size, ".target sm_", strlen(".target sm_"));
    Elf64_Ehdr elf;
    return read_at(code, 0, &elf, sizeof elf) && memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0 &&
           elf.e_machine == EM_CUDA && holds(code, elf.e_shoff, elf.e_shnum * sizeof(Elf64_Shdr));
}

CUresult fatbin_choose(const void *image, int capability, struct code *code)
{
    struct header header;
    if (strncmp(image, MAGIC, sizeof header.magic) != 0)
        return bad_image("it is not a fatbin");
    memcpy(&header, image, sizeof header);
    if (header.version != 1 || header.header_size != sizeof header || !header.size)
        return bad_image("its header is damaged");

    struct code all = {.bytes = (const char *)image + sizeof header, .size = header.size};
    unsigned best = 0;
    for (size_t at = 0; at < all.size;) {
        struct entry entry;
        if (!read_at(&all, at, &entry, sizeof entry) || entry.header_size < sizeof entry ||
            !holds(&all, at + entry.header_size, entry.size))
            return bad_image("an entry runs past its end");
        struct code part = {entry.kind == PTX, all.bytes + at + entry.header_size, entry.size};
        if (entry.compressed_size)
            return bad_image("it is compressed; give nvcc --no-compress");
        if ((entry.kind != PTX && entry.kind != CUBIN) || !is_sound(&part))
            return bad_image("an entry is neither PTX nor a cubin");
        if (merit(&entry, capability) > best) {
            best = merit(&entry, capability);
            *code = part;
        }
        at += entry.header_size + entry.size;
    }
    return best ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

static bool has_symbol(const struct code *code, const Elf64_Shdr *symbols, uint64_t names,
                       const char *name)
{
    size_t size = strlen(name) + 1;
    Elf64_Sym symbol;
    for (size_t at = 0;
         at < symbols->sh_size && read_at(code, symbols->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol)
        if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) &&
            holds(code, names + symbol.st_name, size) &&
            memcmp(code->bytes + (names + symbol.st_name), name, size) == 0)
            return true;
    return false;
}

static bool read_section(const struct code *code, size_t number, Elf64_Shdr *section)
{
    Elf64_Ehdr elf;
    return read_at(code, 0, &elf, sizeof elf) && number < elf.e_shnum &&
           read_at(code, elf.e_shoff + number * sizeof *section, section, sizeof *section);
}

bool code_has_kernel(const struct code *code, const char *name)
{
    if (code->ptx) {
        char line[256];
        snprintf(line, sizeof line, ".entry %s(", name);
        return memmem(code->bytes, code->size, line, strlen(line));
    }
    Elf64_Shdr section, names;
    for (size_t i = 0; read_section(code, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB && read_section(code, section.sh_link, &names))
            return has_symbol(code, &section, names.sh_offset, name);
    return false;
}
