#include "daemon/codec/exif.h"

#define TAG_ORIENTATION 274

enum {
    TYPE_SHORT = 3,
    TYPE_LONG = 4,
    TYPE_SBYTE = 6,
    TYPE_SSHORT = 8,
    TYPE_SLONG = 9
};
enum {
    TYPE_IFD = 13,
    TYPE_LONG8 = 16
};

/* 0 for a type that is not known. */
static size_t type_size(int type)
{
    static const uint8_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};
    return (size_t)type < COUNT_OF(sizes) ? sizes[type] : 0;
}

static size_t entry_size(const struct directory *directory)
{
    return 4 + 2 * directory->word;
}

/* The size that an entry declares for values that lie elsewhere, or 0. */
static uint64_t outside_size(const struct directory *directory, const uint8_t *entry)
{
    uint64_t count = load_number(entry + 4, directory->word, directory->big_endian);
    uint64_t unit = type_size((int)load_number(entry + 2, 2, directory->big_endian));
    uint64_t size = MIN(count, UINT32_MAX) * unit;
    return size > directory->word ? size : 0;
}

/* An entry of an unknown type has no values, and neither has one that points outside the file. */
static struct field read_entry(const struct directory *directory, const uint8_t *entry)
{
    bool big = directory->big_endian;
    size_t word = directory->word;
    int type = (int)load_number(entry + 2, 2, big);
    uint64_t count = MIN(load_number(entry + 4, word, big), UINT32_MAX);
    struct bytes values = {entry + 4 + word, word};
    if (outside_size(directory, entry))
        values = bytes_from(directory->file, load_number(values.data, word, big));
    if (type_size(type) == 0 || values.size < count * type_size(type))
        return (struct field){0};
    return (struct field){bytes_take(&values, count * type_size(type)), count, type, big};
}

static void take_entries(struct directory *directory, struct bytes rest, uint64_t count)
{
    size_t size = entry_size(directory), taken = 0;
    for (uint64_t total = 0; count > 0 && rest.size - taken >= size; count--, taken += size) {
        uint64_t outside = outside_size(directory, rest.data + taken);
        if ((total += outside) > directory->file.size)
            continue;
        if (outside && read_entry(directory, rest.data + taken).count == 0)
            break;
        directory->credible = taken + size;
    }
    directory->entries = bytes_take(&rest, taken);
}

bool directory_open(struct directory *directory, struct bytes file)
{
    if (file.size < 8 || (memcmp(file.data, "II", 2) != 0 && memcmp(file.data, "MM", 2) != 0))
        return false;
    bool big = file.data[0] == 'M';
    uint64_t version = load_number(file.data + 2, 2, big);
    size_t word = version == 43 ? 8 : 4;
    if ((version != 42 && version != 42 << 8 && version != 43) || file.size < 2 * word)
        return false;
    *directory = (struct directory){.file = file, .big_endian = big, .word = word};
    struct bytes rest = bytes_from(file, load_number(file.data + word, word, big));
    struct bytes head = bytes_take(&rest, word == 8 ? 8 : 2);
    take_entries(directory, rest, load_number(head.data, head.size, big));
    return true;
}

struct field directory_find(const struct directory *directory, unsigned tag)
{
    struct field field = {0};
    for (size_t at = 0; at < directory->entries.size && !field.count; at += entry_size(directory)) {
        const uint8_t *entry = directory->entries.data + at;
        if (load_number(entry, 2, directory->big_endian) == tag &&
            (at < directory->credible || !outside_size(directory, entry)))
            field = read_entry(directory, entry);
    }
    return field;
}

uint64_t field_value(struct field field, uint64_t index, uint64_t otherwise)
{
    if (index >= field.count)
        return otherwise;
    int type = field.type;
    size_t size = type_size(type);
    uint64_t value = load_number(field.values.data + index * size, size, field.big_endian);
    if (type == TYPE_SBYTE || type == TYPE_SSHORT || type == TYPE_SLONG)
        return value >> (8 * size - 1) ? UINT64_MAX : value;
    bool whole = type == TYPE_SHORT || type == TYPE_LONG || type == TYPE_IFD || type == TYPE_LONG8;
    return whole ? value : UINT64_MAX;
}

int directory_orientation(const struct directory *directory)
{
    struct field field = directory_find(directory, TAG_ORIENTATION);
    uint64_t value = field_value(field, 0, 0);
    return field.count == 0 ? NO_ORIENTATION : value >= 1 && value <= 8 ? (int)value : 1;
}

int exif_orientation(struct bytes exif)
{
    struct directory directory;
    while (bytes_skip(&exif, "Exif\0\0"))
        continue;
    return directory_open(&directory, exif) ? directory_orientation(&directory) : NO_ORIENTATION;
}

int xmp_orientation(struct bytes xmp)
{
    static const char name[] = "tiff:Orientation";
    for (const uint8_t *at; xmp.size && (at = memmem(xmp.data, xmp.size, name, strlen(name)));) {
        bytes_take(&xmp, at - xmp.data + strlen(name));
        if ((bytes_skip(&xmp, "=\"") || bytes_skip(&xmp, ">")) && xmp.size > 0 &&
            xmp.data[0] >= '0' && xmp.data[0] <= '9')
            return xmp.data[0] == '9' ? NO_ORIENTATION : xmp.data[0] - '0';
    }
    return NO_ORIENTATION;
}

/* Returns the marker, or -1 at the first scan or the end of the data. */
static int next_segment(struct bytes *file, struct bytes *segment)
{
    int marker = 0;
    while (marker == 0 || (marker >= 0xd0 && marker <= 0xd9)) {
        while ((marker = bytes_next(file)) >= 0 && marker != 0xff)
            continue;
        while (marker == 0xff)
            marker = bytes_next(file);
    }
    struct bytes length = bytes_take(file, 2);
    *segment = bytes_take(file, MAX(load_be(length.data, length.size), 2) - 2);
    return marker == 0xda ? -1 : marker;
}

int jpeg_orientation(struct bytes file)
{
    struct bytes segment, exif = {0}, xmp = {0};
    for (int marker; (marker = next_segment(&file, &segment)) >= 0;) {
        if (marker == 0xe1 && exif.size == 0 && bytes_skip(&segment, "Exif\0\0"))
            exif = segment;
        else if (marker == 0xe1 && bytes_skip(&segment, "http://ns.adobe.com/xap/1.0/\0"))
            xmp = segment;
    }
    int orientation = exif_orientation(exif);
    return orientation != NO_ORIENTATION ? orientation : xmp_orientation(xmp);
}
