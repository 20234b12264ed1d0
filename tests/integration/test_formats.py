"""Every format against Pillow: whole files, cut ones, damaged ones, and those that are not read."""

import io
import os
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

import format_files
import stoker
from format_files import (
    MAKERS,
    center_crop,
    chunk,
    disagreements,
    good_files,
    load_each,
    noise,
    saved,
)
from helpers import make_folder, picture, real_data
from stoker import ops

pytestmark = pytest.mark.usefixtures("uncached")

NEW_FORMATS = [name for name in MAKERS if name != "JPEG"]


@pytest.fixture(autouse=True)
def _quiet_daemon(start_daemon):
    """No library may print, whatever it is given."""
    daemon = start_daemon(memory="400M")
    yield
    assert [line for line in daemon.log.splitlines() if not line.startswith("stokerd")] == []


@pytest.mark.parametrize("name", MAKERS)
def test_every_mode_has_pillows_pixels(tmp_path, name):
    files = good_files(name)
    assert [key for key, data in files.items() if not format_files.pillow_image(data)] == []
    assert disagreements(tmp_path, files) == {}
    for size in [(1, 1), (6, 11), (20, 26)]:
        assert disagreements(tmp_path, files, *center_crop(*size)) == {}


def real_files():
    root = real_data("formats")
    paths = [path for path in sorted(root.rglob("*.*")) if path.suffix not in (".md", ".txt")]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


@pytest.mark.parametrize("options", [{}, {"exif_orientation": True, "color": "gray"}])
def test_real_files_have_pillows_pixels_or_its_refusal(tmp_path, options):
    files = real_files()
    assert len(files) > 400
    assert disagreements(tmp_path, files, **options) == {}


def cut_files(name, each):
    """Cuts at the start, at the end, and at places drawn between."""
    random = np.random.default_rng(0)
    return {
        f"{key}[:{size}]": data[:size]
        for key, data in good_files(name).items()
        for size in [
            *random.integers(1, min(len(data), 120), each),
            *random.integers(1, len(data), each),
            *len(data) - random.integers(1, 40, each),
        ]
    }


def share(name, total):
    return max(total * int(os.environ.get("STOKER_TEST_EFFORT", "1")) // len(good_files(name)), 1)


@pytest.mark.parametrize("truncated", ["error", "accept"])
@pytest.mark.parametrize("name", MAKERS)
def test_a_cut_file_fares_as_in_pillow(tmp_path, name, truncated):
    assert disagreements(tmp_path, cut_files(name, share(name, 100)), truncated=truncated) == {}


@pytest.mark.parametrize("name", MAKERS)
def test_a_cut_file_is_bad_whichever_crop_is_drawn(tmp_path, name):
    files = cut_files(name, share(name, 50))
    assert disagreements(tmp_path, files, *center_crop(1, 1)) == {}


def test_a_cut_progressive_jpeg_with_subsampled_chroma_is_close_to_pillows(tmp_path):
    """libjpeg-turbo 2 smooths the unfinished blocks of these a little differently from 3."""
    data = saved(picture(37, 21), "JPEG", progressive=True)
    files = [data[:size] for size in range(260, len(data), 20)]
    for data, got in zip(files, load_each(tmp_path, files, truncated="accept")):
        expected = np.array(format_files.pillow_image(data, truncated="accept"), int)
        assert np.abs(got - expected).mean() < 3


def places_to_damage(name, data):
    """Anywhere, and the header. Releases of libtiff differ on a damaged directory or fax."""
    if name == "TIFF":
        tags = Image.open(io.BytesIO(data)).tag_v2
        if tags[259] != 1:
            start, size = tags.get(273, tags.get(324))[0], tags.get(279, tags.get(325))[0]
            return [(start, start + size)] * (tags[259] not in (2, 3, 4))
    return [(0, len(data)), (0, min(len(data), 160))]


def damaged_files(name, each):
    random = np.random.default_rng(1)
    files = {}
    for key, data in good_files(name).items():
        for start, end in places_to_damage(name, data) * each:
            at, bit = random.integers(start, end), 1 << random.integers(8)
            files[f"{key}[{at}]^{bit}"] = data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]
    return {key: data for key, data in files.items() if not is_vast(data)}


def is_vast(data):
    """Then the test would only measure memory."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            width, height = Image.open(io.BytesIO(data)).size
        except Exception:
            return False
    return width * height > 10**5


@pytest.mark.parametrize("name", NEW_FORMATS)
def test_a_damaged_file_fares_as_in_pillow(tmp_path, name):
    assert disagreements(tmp_path, damaged_files(name, share(name, 200))) == {}


def test_png_rows_are_judged_whole_whichever_crop_is_drawn(tmp_path):
    """There are enough Paeth rows for every kind of tie."""

    def file_of(rows, end=bytes):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 200, 200, 8, 2, 0, 0, 0))
        pixels = chunk(b"IDAT", end(zlib.compress(rows.tobytes())))
        return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")

    rows = np.random.default_rng(0).integers(0, 256, (201, 601), np.uint8)
    rows[:, 0] = 4
    unknown_filter = rows[:200].copy()
    unknown_filter[-1, 0] = 5
    files = {
        "sound": file_of(rows[:200]),
        "a row too many": file_of(rows),
        "bytes after the end": file_of(rows[:200], lambda data: data + b"more"),
        "no checksum": file_of(rows[:200], lambda data: data[:-4]),
        "unknown filter": file_of(unknown_filter),
    }
    assert not format_files.pillow_image(files["unknown filter"])
    assert disagreements(tmp_path, files) == {}
    assert disagreements(tmp_path, files, *center_crop(9, 9)) == {}


def test_png_chunks_are_judged_as_by_pillow(tmp_path):
    large = zlib.compress(bytes(2**20 + 1))
    chunks = [chunk(b"zTXt", b"key\0\0" + large), chunk(b"iCCP", b"name\0\0" + large)]
    chunks += [chunk(b"iTXt", b"key\0\1\0\0\0" + large), chunk(b"zTXt", b"key\0\0nonsense")]
    chunks += [chunk(b"zTXt", b"key\0\1"), chunk(b"tEXt", b"key\0text")[:-1] + b"?", chunk(b"a-b-")]
    chunks += [chunk(name) for name in (b"gAMA", b"cHRM", b"sRGB", b"pHYs", b"tRNS", b"acTL")]
    files = {
        f"{place} {number}": format_files.png(2, 8, **{place: data})
        for number, data in enumerate(chunks)
        for place in ("before", "after")
    }
    for truncated in ("error", "accept"):
        assert disagreements(tmp_path, files, truncated=truncated) == {}


def test_deep_grey_keeps_its_high_byte_with_one_warning(tmp_path):
    levels = noise(16, 9, 13).astype(np.uint16)
    files = [saved(Image.fromarray(levels), name) for name in ("PNG", "TIFF", "PPM")]
    for number, path in enumerate(format_files.write_files(tmp_path, files)):
        loader = stoker.Loader(format_files.dataset_of([path] * 4), batch_size=2, dtype="uint8")
        with loader, pytest.warns(match=f"{number}.jpg has grey levels of more than 8") as caught:
            batches = [np.array(batch.images) for _ in range(2) for batch in loader]
        assert len(caught) == 1
        assert (np.concatenate(batches) == (levels >> 8)[..., None]).all()


def test_deep_colour_gives_no_warning(tmp_path):
    paths = format_files.write_files(tmp_path, [format_files.png(2, 16), format_files.png(4, 16)])
    with (
        warnings.catch_warnings(),
        stoker.Loader(format_files.dataset_of(paths), batch_size=2) as loader,
    ):
        warnings.simplefilter("error")
        assert len(list(loader)) == 1


def test_what_is_not_read_is_named_with_the_way_out(tmp_path):
    image = picture(16, 16)
    names = {"AVIF": "AVIF", "JPEG2000": "JPEG 2000", "ICO": "ICO", "QOI": "QOI", "TGA": "TGA"}
    names |= {"PCX": "PCX", "SGI": "SGI", "DDS": "DDS", "PDF": "PDF"}
    cases = [(saved(image, key), name, "convert it") for key, name in names.items()]
    cases += [
        (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC", "convert it"),
        (bytes(128) + b"DICM" + bytes(40), "DICOM", "convert it"),
        (b"\xff\x0a" + bytes(40), "JPEG XL", "convert it"),
        (saved(image.convert("F"), "PPM"), "PFM", "convert it"),
        (saved(Image.new("LAB", (4, 4)), "TIFF"), "CIELAB", "convert it"),
        (format_files.tiff(noise(16, 4, 4, 3), 16, 2, planar=True), "planes", "convert it"),
        (format_files.tiff(noise(8, 4, 4, 7), 8, 1), "7 samples of 8 bits", "convert it"),
        (b"<!DOCTYPE html><title>404</title>", "web page", "fetch the file again"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS", "git lfs pull"),
        (b"hello", "not an image", "Stoker reads JPEG, PNG"),
        (b"", "empty", ""),
    ]
    for (_, name, way_out), cause in zip(cases, load_each(tmp_path, [case[0] for case in cases])):
        assert name in cause
        assert way_out in cause


def declaring(width, height):
    """A tiny file of each format whose header claims this size."""
    jpeg = saved(picture(16, 16), "JPEG")
    gif = saved(picture(16, 16), "GIF")
    webp = good_files("WebP")["animated-RGB-True"]
    png = format_files.png(2, 8)
    canvas = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    size_tags = {256: [width], 257: [height]}
    return [
        jpeg.replace(b"\x08\0\x10\0\x10", struct.pack(">BHH", 8, height, width)),
        png[:8] + chunk(b"IHDR", struct.pack(">II", width, height) + png[24:29]) + png[33:],
        webp[:24] + canvas + webp[30:],
        gif[:6] + struct.pack("<HH", width, height) + gif[10:],
        format_files.tiff(noise(8, 4, 4, 3), 8, 2, tags=size_tags),
        format_files.tiff(noise(8, 4, 4, 3), 8, 2, tags=size_tags, deflate=True),
        format_files.bmp(24, bytes(100), size=(width, height)),
        format_files.bmp(8, bytes(100), size=(width, height), compression=1, palette=bytes(16)),
        f"P6 {width} {height} 255\n".encode() + bytes(100),
    ]


def peak_memory(daemon):
    with open(f"/proc/{daemon.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024


@pytest.mark.parametrize("truncated", ["error", "accept"])
def test_a_vast_image_is_refused_before_it_takes_memory(tmp_path, start_daemon, truncated):
    daemon = start_daemon(memory="64M", threads=2)
    options = {"socket": daemon.socket, "truncated": truncated}
    before = peak_memory(daemon)
    for cause in load_each(tmp_path, declaring(60000, 60000), **options):
        assert "60000 x 60000 pixels is over the limit of 178956970" in cause
    (cause,) = load_each(tmp_path, [b"P5 70000 1 255\n" + bytes(70000)], **options)
    assert "70000 x 1 pixels is over the limit of 65535 for a side" in cause
    assert peak_memory(daemon) - before < 32 * 2**20


@pytest.mark.parametrize(
    "options",
    [
        {"format_name": "WEBP", "lossless": True, "method": 0},
        {"format_name": "TIFF", "compression": "tiff_lzw", "strip_size": 2**30},
    ],
    ids=lambda options: options["format_name"],
)
def test_a_decoders_memory_counts_against_the_budget(tmp_path, start_daemon, options):
    paths = format_files.write_files(tmp_path, [saved(Image.new("RGB", (3000, 3000)), **options)])
    small, large = start_daemon(memory="48M", threads=1), start_daemon(memory="256M", threads=1)
    arguments = format_files.dataset_of(paths), [ops.CenterCrop(8)]
    loader = stoker.Loader(*arguments, batch_size=1, socket=small.socket)
    with loader, pytest.raises(stoker.Error, match=r"00000\.jpg.*budget"):
        next(iter(loader))
    with stoker.Loader(*arguments, batch_size=1, socket=large.socket) as loader:
        assert len(list(loader)) == 1


def test_what_is_no_ordinary_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "fifo.jpg")
    (tmp_path / "device.jpg").symlink_to("/dev/zero")
    (tmp_path / "folder.jpg").mkdir()
    with open(tmp_path / "huge.jpg", "wb") as file:
        file.truncate(2**31 + 2**20)
    causes = dict.fromkeys(["fifo", "device", "folder"], "not a regular file")
    causes["huge"] = "over the limit of 2048 MiB"
    (good,) = format_files.write_files(tmp_path, [good_files("BMP")["RGB"]])
    for name, cause in causes.items():
        dataset = format_files.dataset_of([tmp_path / f"{name}.jpg", good, good])
        loader = stoker.Loader(dataset, batch_size=1)
        with loader, pytest.raises(stoker.SampleError, match=rf"{name}\.jpg: .*{cause}"):
            next(iter(loader))


def test_a_file_that_vanishes_in_mid_epoch_is_named(tmp_path):
    dataset = stoker.ImageFolder(make_folder(tmp_path, 200, size=(8, 8)))
    with stoker.Loader(dataset, batch_size=1) as loader:
        batches = iter(loader)
        next(batches)
        os.remove(dataset.path(199))  # beyond what a ring can hold
        for _ in range(198):
            next(batches)
        with pytest.raises(stoker.SampleError, match=r"000199\.jpg: .*No such file"):
            next(batches)
