/* Small files of each format. */
#include <png.h>
#include <tiffio.h>
#include <webp/encode.h>

#include "tests/fuzz/seeds.h"

#define SIDE 16
#define EXIF "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"
#define XMP "tiff:Orientation=\"5\""
#define BMP_INFO "\x28\0\0\0\4\0\0\0\2\0\0\0\1\0"
#define BMP_REST "\0\0\0\0\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
#define ADD(text) add((text), sizeof(text) - 1)

static uint8_t pixels[8 * SIDE * SIDE];

static void finish(void)
{
    static uint8_t options;
    SEED_BYTES(options += 5, 3, 1);
}

static void add(const void *data, size_t size)
{
    seed_begin();
    seed_append(data, size);
    finish();
}

/* The chunks after the pixels need no right checksum. */
static void add_png(png_uint_32 format)
{
    static const char end[] = "\0\0\0\x1a"
                              "eXIf" EXIF "....\0\0\0\x2aiTXtXML:com.adobe.xmp\0\0\0\0\0" XMP "...."
                              "\0\0\0\x21tEXtRaw profile type exif\0\n\n\n4d4d002a...."
                              "\0\0\0\x0czTXtk\0\0\x78\x9c\x4b\4\0\0\x62\0\x62....";
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = SIDE,
                       .height = SIDE,
                       .format = format,
                       .colormap_entries = 16};
    uint8_t file[4096];
    png_alloc_size_t size = sizeof(file);
    if (!png_image_write_to_memory(&image, file, &size, 0, pixels, 0, pixels))
        abort();
    seed_begin();
    seed_append(file, size - 12);
    seed_append(end, sizeof(end) - 1);
    finish();
}

static void add_tiff(int number, int photometric, int samples, int bits)
{
    static const int methods[] = {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE};
    static uint16_t map[256];
    TIFF *tiff = TIFFOpen(seed_begin(), number % 5 == 0 ? "w8" : number % 5 == 1 ? "wb" : "w");
    if (!tiff)
        abort();
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, SIDE);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, SIDE);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, samples);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, photometric);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, methods[number % 3]);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, 1 + (number % 4 == 3));
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, 1 + number % 8);
    if (photometric == PHOTOMETRIC_PALETTE)
        TIFFSetField(tiff, TIFFTAG_COLORMAP, map, map, map);
    if (number % 2) {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, 8);
        for (uint32_t i = 0; i < TIFFNumberOfStrips(tiff); i++)
            TIFFWriteEncodedStrip(tiff, i, pixels, TIFFStripSize(tiff));
    } else {
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, SIDE);
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, SIDE);
        TIFFWriteEncodedTile(tiff, 0, pixels, TIFFTileSize(tiff));
    }
    TIFFClose(tiff);
    finish();
}

static void add_webp(void)
{
    uint8_t *data;
    size_t size = WebPEncodeRGBA(pixels, SIDE, SIDE, 4 * SIDE, 50, &data);
    add(data, size);
    WebPFree(data);
    size = WebPEncodeLosslessRGB(pixels, SIDE, SIDE, 3 * SIDE, &data);
    add(data, size);
    WebPFree(data);
}

void write_seeds(void)
{
    static const int kinds[][3] = {{0, 1, 1},  {1, 1, 12}, {1, 1, 32}, {2, 3, 8},
                                   {2, 4, 16}, {3, 1, 4},  {5, 4, 8},  {6, 3, 8}};
    for (size_t i = 0; i < sizeof(pixels); i++)
        pixels[i] = (uint8_t)(i * i / 7 % 16);
    ADD("P1 3 2\n010 1#c\n01\n");
    ADD("P2 2 2 1000\n1 20 300 +999\n");
    ADD("P3 1 2 9\n1 2 3 4 5 6\n");
    ADD("P4 9 2\nabcd");
    ADD("P5 2 2 65535\nabcdefgh");
    ADD("P6 2 1 200\nabcdef");
    ADD("BM\0\0\0\0\0\0\0\0\0\0\0\0\x0c\0\0\0\2\0\2\0\1\0\x18\0abcdefghijklmnop");
    ADD("BM\0\0\0\0\0\0\0\0\0\0\0\0" BMP_INFO "\x10\0\3\0\0\0" BMP_REST
        "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0ghijklmnopqrstuv");
    ADD("BM\0\0\0\0\0\0\0\0\x36\0\0\0" BMP_INFO "\4\0\2\0\0\0" BMP_REST
        "ghijklmnopqr\0\3\x12\x10\0\0\0\2\1\0\3\x21\0\1");
    ADD("GIF89a\3\0\3\0\x80\0\0ghijkl!\xf9\4\1\0\0\1\0,\1\0\1\0\2\0\2\0\x40\2\3\x44\x02\x05\0;");
    ADD("\xff\xd8\xff\xe1\0\x22"
        "Exif\0\0" EXIF "\xff\xe1\0\x33http://ns.adobe.com/xap/1.0/\0" XMP "\xff\xda");
    add_png(PNG_FORMAT_RGBA);
    add_png(PNG_FORMAT_LINEAR_Y);
    add_png(PNG_FORMAT_RGB_COLORMAP);
    add_webp();
    for (int i = 0; i < 24; i++)
        add_tiff(i, kinds[i / 3][0], kinds[i / 3][1], kinds[i / 3][2]);
}
