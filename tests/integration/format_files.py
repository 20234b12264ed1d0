"""Small files of every format and mode, and the comparison of the daemon with Pillow on them.

Pillow writes what it can. The rest is put together here from the formats' specifications.
"""

import functools
import io
import itertools
import struct
import warnings
import zlib
from unittest import mock

import numpy as np
from PIL import Image, ImageFile, ImageOps

import stoker
from helpers import picture
from stoker._datasets import Dataset

WIDTH, HEIGHT = 37, 21


def saved(image, format_name, **options):
    file = io.BytesIO()
    image.save(file, format_name, **options)
    return file.getvalue()


def noise(bits, *shape):
    return np.random.default_rng([bits, *shape]).integers(0, 2**bits, shape, dtype=np.uint32)


def in_mode(mode):
    image = picture(WIDTH, HEIGHT)
    if mode in ("I;16", "I;16B"):
        return Image.frombytes(mode, image.size, pack(noise(16, HEIGHT, WIDTH), 16))
    if mode in ("I", "F"):
        levels = noise(12, HEIGHT, WIDTH) / 7 - 100
        return Image.fromarray(levels.astype(np.int32 if mode == "I" else np.float32))
    if mode == "CMYK":
        return Image.frombytes(mode, image.size, pack(noise(8, HEIGHT, WIDTH, 4), 8))
    image = image.convert(mode.removesuffix("A"))
    if mode.endswith("A"):
        image.putalpha(picture(WIDTH, HEIGHT, 1).convert("L"))
    return image


def pack_rows(values, bits, order=">"):
    """Each row's values back to back, highest bit first, and padded to a byte."""
    values = values.reshape(len(values), -1)
    if bits % 8 == 0:
        return [row.astype(f"{order}u{bits // 8}").tobytes() for row in values]
    digits = values[..., None] >> np.arange(bits - 1, -1, -1) & 1
    return [np.packbits(row.astype(np.uint8)).tobytes() for row in digits]


def pack(values, bits, order=">"):
    return b"".join(pack_rows(values, bits, order))


# ---- PNG ----

ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(kind, bits, interlaced=False, size=(WIDTH, HEIGHT), *, rows=None, before=b"", after=b""):
    """Random bytes under every filter in turn. `rows` is how many are really there."""
    values = noise(bits, size[1], size[0], {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind])
    passes = [values[y::dy, x::dx] for x, y, dx, dy in ADAM7] if interlaced else [values]
    lines = [line for part in passes if part.size for line in pack_rows(part, bits)]
    data = zlib.compress(b"".join(bytes([i % 5]) + line for i, line in enumerate(lines[:rows])))
    palette = chunk(b"PLTE", pack(noise(8, min(2**bits, 200), 3), 8)) if kind == 3 else b""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, bits, kind, 0, 0, interlaced))
    parts = [data[:7], b"", data[7:-2], data[-2:]] if rows is None else [data]
    pixels = b"".join(chunk(b"IDAT", part) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + header + palette + before + pixels + after + chunk(b"IEND")


def png_files():
    depths = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
    for kind, interlaced in itertools.product(depths, (False, True)):
        for bits in depths[kind]:
            yield f"type{kind}-{bits}-{interlaced}", png(kind, bits, interlaced)
    for size in itertools.product((1, 2, 5, 9), repeat=2):
        yield f"tiny{size}", png(2, 8, True, size)
    yield "wide", png(0, 2, True, (1100, 3))
    yield "fewer-rows", png(2, 8, rows=10)
    yield "trns", png(3, 8, before=chunk(b"tRNS", bytes(range(50))))
    yield "gamma", png(2, 8, before=chunk(b"gAMA", struct.pack(">I", 10000)))
    yield "texts", png(2, 8, after=chunk(b"zTXt", b"key\0\0" + zlib.compress(bytes(2**20))))
    yield "unknown-critical-chunk", png(2, 8, before=chunk(b"ZZZZ", b"what"))
    frames = [picture(WIDTH, HEIGHT, seed) for seed in range(3)]
    yield "animated", saved(frames[0], "PNG", save_all=True, append_images=frames[1:])


# ---- BMP ----


def bmp(bits, pixels, *, header=40, compression=0, masks=(), palette=b"", size=(WIDTH, HEIGHT)):
    if header == 12:
        info = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        fields = (*size, 1, bits, compression, 0, 0, 0, len(palette) // 4, 0)
        info = struct.pack(f"<IiiHH6I{len(masks)}I", header, *fields, *masks).ljust(header, b"\0")
    offset = 14 + len(info) + len(palette)
    return b"BM" + struct.pack("<III", offset + len(pixels), 0, offset) + info + palette + pixels


def bmp_rows(bits):
    return pack(noise(8, HEIGHT, (WIDTH * bits + 31) // 32 * 4), 8)


def bmp_files():
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        yield mode, saved(in_mode(mode), "BMP")
    for bits, header in itertools.product((1, 4, 8, 16, 24, 32), (12, 40, 124)):
        colors = noise(8, 2**bits, 3 if header == 12 else 4) if bits <= 8 else noise(8, 1, 0)
        options = {"header": header, "palette": colors.astype(np.uint8).tobytes()}
        size = (WIDTH, -HEIGHT if header == 124 else HEIGHT)
        yield f"{bits}-{header}", bmp(bits, bmp_rows(bits), size=size, **options)
    yield "565", bmp(16, bmp_rows(16), compression=3, masks=(0xF800, 0x7E0, 0x1F))
    for places in [(2, 1, 0, 3), (3, 2, 1, 0), (0, 1, 2, 3), (3, 1, 0, 2)]:
        masks = [255 << 8 * place for place in places]
        yield f"masks{places}", bmp(32, bmp_rows(32), header=56, compression=3, masks=masks)
    line = b"\5\x12" + b"\0\3\1\2\3\0" + b"\0\4\x45\6\7\x08" + b"\x40\x0b" + b"\0\0"
    short = b"\5\x12" + b"\0\5\x12\x34\x50\0" + b"\0\4\x45\x67" + b"\x40\x0b" + b"\0\0"
    for bits, compression, row in [(8, 1, line), (4, 2, short)]:
        pixels = row * 9 + b"\0\2\3\2" + row * 10 + b"\0\1"
        palette = pack(noise(8, 16, 4), 8)
        yield f"rle{bits}", bmp(bits, pixels, compression=compression, palette=palette)


# ---- TIFF ----


def tiff(values, bits, photometric, *, order="<", tile=None, planar=False, deflate=False, tags=()):
    """In strips of 8 rows, or in square tiles."""
    height, width, samples = values.shape
    across, down = (tile, tile) if tile else (width, 8)
    if tile:
        values = np.pad(values, [(0, -height % tile), (0, -width % tile), (0, 0)])
    blocks = [
        pack(plane[y : y + down, x : x + across], bits, order)
        for plane in (np.split(values, samples, 2) if planar else [values])
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
    blocks = [zlib.compress(block) for block in blocks] if deflate else blocks
    sizes = [len(block) for block in blocks]
    start = 2048  # the directory comes first, so that a cut file still has one
    offsets = list(itertools.accumulate([start, *sizes[:-1]]))
    fields = {256: [width], 257: [height], 258: [bits] * samples, 259: [8 if deflate else 1]}
    fields |= {262: [photometric], 277: [samples], 284: [1 + planar]}
    fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes} if tile else {}
    fields |= {} if tile else {273: offsets, 278: [down], 279: sizes}
    fields |= dict(tags)
    entries, extra = b"", b""
    for tag, numbers in sorted(fields.items()):
        long = tag in (256, 257, 273, 279, 324, 325)
        data = struct.pack(order + ("I" if long else "H") * len(numbers), *numbers)
        if len(data) > 4:
            data, extra = struct.pack(order + "I", 14 + 12 * len(fields) + len(extra)), extra + data
        entries += struct.pack(order + "HHI4s", tag, 4 if long else 3, len(numbers), data)
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(fields))
    return (head + entries + bytes(4) + extra).ljust(start, b"\0") + b"".join(blocks)


def tiff_files():
    modes = ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "I;16", "I;16B", "I", "F"]
    for mode, method in itertools.product(modes, ("raw", "tiff_lzw")):
        yield f"{mode}-{method}", saved(in_mode(mode), "TIFF", compression=method)
    methods = [("RGB", name) for name in ("packbits", "tiff_adobe_deflate", "lzma", "zstd", "jpeg")]
    methods += [("1", name) for name in ("tiff_ccitt", "group3", "group4")]
    for mode, method in [*methods, ("L", "jpeg"), ("YCbCr", "jpeg"), ("CMYK", "jpeg")]:
        yield f"{mode}-{method}", saved(in_mode(mode), "TIFF", compression=method)
    yield "predictor", saved(in_mode("RGB"), "TIFF", compression="tiff_lzw", tiffinfo={317: 2})
    yield "big", saved(in_mode("RGB"), "TIFF", big_tiff=True)
    yield "pages", saved(in_mode("RGB"), "TIFF", save_all=True, append_images=[in_mode("L")])

    kinds = [(photometric, bits, 1, {}) for photometric in (0, 1) for bits in (1, 2, 4, 8)]
    kinds += [(1, 16, 1, {}), (1, 16, 1, {339: [2]}), (1, 1, 1, {266: [2]}), (2, 16, 3, {})]
    kinds += [(3, bits, 1, {320: noise(16, 3 << bits).tolist()}) for bits in (1, 4, 8)]
    kinds += [(2, bits, 4, {338: [extra]}) for bits in (8, 16) for extra in (0, 1, 2)]
    kinds += [(2, 8, 4, {}), (2, 8, 5, {338: [1, 0]}), (5, 8, 4, {}), (5, 16, 4, {})]
    for number, (photometric, bits, samples, tags) in enumerate(kinds):
        values = noise(bits, HEIGHT, WIDTH, samples)
        for order, deflate in itertools.product("<>", (False, True)):
            if deflate and (266 in tags or (339 in tags and order == ">")):
                continue
            tile = 16 if (number + deflate + (order == "<")) % 2 else None
            data = tiff(
                values, bits, photometric, order=order, deflate=deflate, tile=tile, tags=tags
            )
            yield f"kind{number}-{order == '<'}-{deflate}", data
    yield "overfull-strip", tiff(noise(2, 24, 300, 3), 8, 2, deflate=True, tags={257: [21]})
    yield "12-bit", tiff(noise(12, HEIGHT, WIDTH, 1), 12, 1)
    planes = [(2, 8, 3, {}), (2, 8, 4, {338: [2]}), (2, 8, 4, {338: [0]}), (5, 8, 4, {})]
    for (photometric, bits, samples, tags), deflate in [
        *itertools.product(planes, (False, True)),
        *itertools.product([(2, 16, 3, {}), (2, 8, 4, {338: [1]}), (2, 8, 4, {})], [True]),
    ]:
        values = noise(bits, HEIGHT, WIDTH, samples)
        if tags == {338: [0]} and not deflate:
            continue  # Pillow refuses it
        data = tiff(values, bits, photometric, planar=True, deflate=deflate, tags=tags)
        yield f"planar-{photometric}-{bits}-{samples}-{tags.get(338)}-{deflate}", data


# ---- The others ----


def pnm_files():
    for kind, top in itertools.product((2, 3, 5, 6), (1, 100, 255, 1023, 65535)):
        values = noise(16, HEIGHT, WIDTH, 3 if kind % 3 == 0 else 1) % (top + 1)
        text = " ".join(map(str, values.ravel())).replace(" 1", "\n# one\n1").encode()
        data = text if kind < 4 else pack(values, 16 if top > 255 else 8)
        yield f"P{kind}-{top}", f"P{kind}\n# made up\r{WIDTH}\t{HEIGHT} {top}\n".encode() + data
    dots = noise(1, HEIGHT, WIDTH)
    yield "P1", f"P1 {WIDTH} {HEIGHT}\n{''.join(map(str, dots.ravel()))}\n".encode()
    yield "P4", f"P4 {WIDTH} {HEIGHT}\n".encode() + pack(dots, 1)


def gif_files():
    for mode, interlace in itertools.product(("1", "L", "P"), (False, True)):
        yield f"{mode}-{interlace}", saved(in_mode(mode), "GIF", interlace=interlace)
    yield "full-dictionary", saved(picture(150, 90), "GIF")
    yield "flat", saved(Image.new("RGB", (300, 300), "orange"), "GIF")
    yield (
        "animated",
        saved(in_mode("P"), "GIF", save_all=True, append_images=[in_mode("L")], loop=0),
    )
    for transparency in ({}, {"transparency": 17}):
        data = saved(in_mode("P"), "GIF", comment=b"hello", optimize=False, **transparency)
        frame = struct.pack("<cHHHH", b",", 0, 0, WIDTH, HEIGHT)
        moved = data.replace(frame, struct.pack("<cHHHH", b",", 5, 3, WIDTH, HEIGHT))
        yield f"moved-{len(transparency)}", moved


def webp_files():
    for mode, lossless in itertools.product(("RGB", "RGBA"), (False, True)):
        yield f"{mode}-{lossless}", saved(in_mode(mode), "WEBP", lossless=lossless)
        first = Image.new("RGBA", (WIDTH + 20, HEIGHT + 10))
        first.paste(in_mode(mode), (8, 4))
        frames = {"save_all": True, "append_images": [picture(*first.size)]}
        yield f"animated-{mode}-{lossless}", saved(first, "WEBP", lossless=lossless, **frames)


def jpeg_files():
    for mode, progressive in itertools.product(("L", "RGB", "CMYK"), (False, True)):
        options = {"progressive": True, "subsampling": 0} if progressive else {}
        yield f"{mode}-{progressive}", saved(in_mode(mode), "JPEG", **options)
    yield "444", saved(picture(70, 90), "JPEG", subsampling=0, restart_marker_rows=1)


MAKERS = {
    "JPEG": jpeg_files,
    "PNG": png_files,
    "WebP": webp_files,
    "GIF": gif_files,
    "TIFF": tiff_files,
    "BMP": bmp_files,
    "PNM": pnm_files,
}


@functools.cache
def good_files(format_name):
    return dict(MAKERS[format_name]())


@functools.cache
def turned_files():
    """Each orientation, wherever a format can record it."""
    files, image = {}, picture(WIDTH, HEIGHT)
    for turn in range(1, 10):
        exif = Image.Exif()
        exif[274] = turn
        data, xmp = exif.tobytes(), b'<x tiff:Orientation="%d"/>' % turn
        for name in ("JPEG", "PNG", "WEBP", "TIFF"):
            files[f"{name} {turn}"] = saved(image, name, exif=exif)
        files[f"progressive {turn}"] = saved(
            image.convert("L"), "JPEG", exif=exif, progressive=True
        )
        files[f"Deflate {turn}"] = tiff(np.array(image), 8, 2, deflate=True, tags={274: [turn]})
        files[f"JPEG XMP {turn}"] = saved(image, "JPEG", xmp=xmp)
        files[f"WEBP XMP {turn}"] = saved(image, "WEBP", xmp=xmp)
        files[f"TIFF XMP {turn}"] = saved(image, "TIFF", tiffinfo={700: xmp})
        profile = zlib.compress(f"\nexif\n{len(data):8}\n{data.hex()}\n".encode())
        for name, extra in [
            ("late", chunk(b"eXIf", data[6:])),
            ("hex", chunk(b"zTXt", b"Raw profile type exif\0\0" + profile)),
            ("XMP", chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp)),
        ]:
            files[f"PNG {name} {turn}"] = png(2, 8, after=extra)
    return files


# ---- The comparison ----


def pillow_image(data, *, color="rgb", exif_orientation=False, truncated="error"):
    """What the daemon must make of a file with these options, or None if Pillow refuses it."""
    lenient = mock.patch.object(ImageFile, "LOAD_TRUNCATED_IMAGES", truncated == "accept")
    with lenient, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            image = Image.open(io.BytesIO(data))
            bits = image.tag_v2.get(258, (1,))[0] if image.format == "TIFF" else 16
            deep = image.mode.startswith("I") and bits <= 16
            image.load()
            image = ImageOps.exif_transpose(image) if exif_orientation else image
            if deep:
                image = Image.fromarray((np.asarray(image).clip(0) >> bits - 8).astype(np.uint8))
            image = image.convert("RGB")
        except Exception:  # Pillow's refusals are of every type
            return None
    if color == "bgr":
        return Image.merge("RGB", image.split()[::-1])
    return image.convert("L") if color == "gray" else image


def write_files(folder, files):
    """Every name ends in .jpg, since only the content counts. Returns the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:05}.jpg" for number in range(len(files))]
    for path, data in zip(paths, files):
        path.write_bytes(data)
    return paths


def dataset_of(paths):
    names = b"".join(bytes(path) + b"\0" for path in paths)
    return Dataset(stoker._native.Dataset.from_files(b"/", names, bytes(8 * len(paths))))


def load_each(folder, files, steps=(), **options):
    """For each file's content, the daemon's levels as an array, or the cause of its refusal."""
    spare, *paths = write_files(folder, [good_files("BMP")["RGB"], *files])
    dataset = dataset_of(paths + [spare] * len(paths))
    options.update(batch_size=min(len(paths), 64), dtype="uint8", ragged=True, on_error="replace")
    results = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with stoker.Loader(dataset, steps, **options) as loader:
            for batch in loader:
                results += [np.array(i) if v else None for i, v in zip(batch.images, batch.valid)]
                if len(results) >= len(paths):
                    break
    causes = dict(str(each.message).partition(": ")[::2] for each in caught)
    return [causes[str(path)] if got is None else got for path, got in zip(paths, results)]


def center_crop(height, width):
    """The steps, and what does the same to Pillow's image."""

    def crop(image):
        left, top = (
            round((whole - part) / 2) if part <= whole else -((part - whole) // 2)
            for whole, part in zip(image.size, (width, height))
        )
        return image.crop((left, top, left + width, top + height))

    return [stoker.ops.CenterCrop((height, width))], crop


def disagreements(folder, files, steps=(), after=lambda image: image, **options):
    """By name, how the daemon differs from Pillow, which does `after` in place of `steps`."""
    found = {}
    for (name, data), got in zip(
        files.items(), load_each(folder, files.values(), steps, **options)
    ):
        expected = pillow_image(data, **options)
        if isinstance(got, str):
            if expected is not None:
                found[name] = f"refused: {got}"
        elif expected is None:
            found[name] = "read, and Pillow refuses it"
        elif not np.array_equal(got, np.atleast_3d(after(expected))):
            found[name] = "other pixels"
    return found
