"""Which of a table's columns hold the images and the labels, and the paths in the first."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from .._errors import ArgumentError, DatasetError
from .cells import NESTED, Where, shown
from .paths import refuse_url

IMAGE_SUFFIX = r"\.(?:jpe?g|jpe|jfif|png|webp|bmp|gif|tiff?|p[pgbn]m|avif|hei[cf]|dcm)"
# As key() spells them, the likeliest first.
IMAGE_NAMES = (
    *("imagepath", "imgpath", "filepath", "filepaths", "path", "filename", "image", "img", "file"),
    *("imagefile", "imagename", "fname", "imageid", "name", "id"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "classes", "classname", "classid", "labelid", "labelname"),
    *("category", "categoryid", "target", "targets", "tags"),
)
_CAPTION_NAMES = ("caption", "captions", "text", "prompt", "title", "description", "alt")
_NEVER_LABELS = ("split", "fold", "set", "id", "index", "width", "height", "weight", "mask", "url")

_ENDS_AS_IMAGE = re.compile(IMAGE_SUFFIX + "$", re.IGNORECASE)
_IMAGE_ENDS = re.compile(IMAGE_SUFFIX + "\0", re.IGNORECASE)
_TOTALS = re.compile(r"(?:grand )?(?:totals?|sum|count|mean|average):?", re.IGNORECASE)
_SUSPECT = re.compile(r"\0(?:#|[A-Za-z][A-Za-z0-9]*:[/\\]|\\\\)")
_PROBES = 64


def key(name: object) -> str:
    """A column's name without its case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_.:-]", "", folded)


def ends_as_image(cell: str) -> bool:
    return bool(_ENDS_AS_IMAGE.search(cell))


def find_column(argument: str, wanted: object, names: Sequence[Any], source: str) -> int:
    """By its name, else by its name in any case, else by its number."""
    found = [place for place, name in enumerate(names) if name == wanted]
    if not found and isinstance(wanted, int) and -len(names) <= wanted < len(names):
        return wanted % len(names)
    found = found or [place for place, name in enumerate(names) if key(name) == key(wanted)]
    if len(found) != 1:
        raise ArgumentError(
            f"{source}: {argument}={wanted!r} matches {len(found) or 'none'} of the columns "
            f"{shown(list(names))}; give a column's exact name, or its number"
        )
    return found[0]


def choose_image(names: Sequence[Any], holds_images: Sequence[bool], source: str) -> int:
    keys = list(map(key, names))
    likely = [place for place, holds in enumerate(holds_images) if holds]
    named = [
        place
        for name in IMAGE_NAMES
        for place in likely or range(len(names))
        if keys[place] == name
    ]
    if named or len(likely) == 1 or (not likely and len(names) <= 2):
        return (named or likely or [0])[0]
    raise DatasetError(
        f"{source}: cannot tell which of the columns {shown(list(names))} names the images; "
        "pass image=, and root= or suffix= if they are needed to find the files"
    )


def choose_label(names: Sequence[Any], others: Sequence[int], source: str) -> int | None:
    """Among the columns at `others`. None if there is plainly no label."""
    keys = {place: key(names[place]) for place in others}
    found = [place for place in others if keys[place] == "label"]
    found = found or [place for place in others if keys[place] in LABEL_NAMES]
    unknown = [place for place in others if keys[place] not in _NEVER_LABELS]
    if not found and (not unknown or any(name in _CAPTION_NAMES for name in keys.values())):
        return None
    if len(found or unknown) == 1:
        return (found or unknown)[0]
    raise DatasetError(
        f"{source}: cannot tell which of the columns {shown([names[k] for k in found or unknown])} "
        "holds the labels; pass label= with one name or several, or label=False for none"
    )


class PathReader:
    """Turns cells into the names of files under `root`."""

    def __init__(self, root: bytes, suffix: str = "", root_argument: str = "root") -> None:
        if not isinstance(suffix, str) or "\0" in suffix:
            raise ArgumentError(f'suffix must be text such as ".jpg", not {suffix!r}')
        self.root = root or b"."
        self._root_argument = root_argument
        self._suffix = f".{suffix}" if suffix.isalnum() else suffix

    def _exists(self, name: str) -> bool:
        try:
            return os.path.isfile(os.path.join(self.root, _encode(name)))
        except UnicodeError:
            return False

    def _complete(self, cell: str) -> str:
        return cell if cell.lower().endswith(self._suffix.lower()) else cell + self._suffix

    def is_image(self, cell: str) -> bool:
        if _ENDS_AS_IMAGE.search(cell):
            return True
        return 0 < len(cell) < 1024 and self._exists(self._complete(cell.replace("\\", "/")))

    def read(self, chunks: Iterable[tuple[int, list[str]]], where: Where, typed: bool) -> bytes:
        """The names, each ended by a NUL. `typed` ones may be Windows', or no names at all."""
        pieces: list[bytes] = []
        probes: list[tuple[int, str]] = []
        usual = False  # whether names end as images' do
        for row, cells in chunks:
            self._check(row, cells, where)
            names = list(map(self._complete, cells)) if self._suffix else cells
            joined = "\0".join(names) + "\0"
            if typed and "\\" in joined:
                names = [name.replace("\\", "/") for name in names]
                joined = "\0".join(names) + "\0"
            if typed:
                images = len(_IMAGE_ENDS.findall(joined))
                usual = usual or 2 * images >= len(names)
                if usual and images < len(names):
                    self._check_suffixes(row, names, where)
                if _TOTALS.fullmatch(cells[-1]) and not self._exists(names[-1]):
                    self._refuse_row(where(row + len(cells) - 1), cells[-1])
            step = 1 if len(probes) < _PROBES else len(names)
            probes.extend(enumerate(names[:_PROBES:step], row))
            try:
                pieces.append(_encode(joined))
            except UnicodeEncodeError as error:
                bad = row + joined.count("\0", 0, error.start)
                raise DatasetError(f"{where(bad)}: the path is not valid Unicode") from None
        self._probe(probes, where)
        return b"".join(pieces)

    def _check(self, first: int, cells: list[str], where: Where) -> None:
        joined = "\0" + "\0".join(cells)
        if all(cells) and NESTED not in joined and not _SUSPECT.search(joined):
            return
        for row, cell in enumerate(cells, first):
            if not cell or cell[0] == NESTED:
                raise DatasetError(
                    f"{where(row)}: {shown(cell) + ' is no path' if cell else 'there is no path'}; "
                    "give the row its image, or delete it"
                )
            if cell[0] == "#" and not self._exists(self._complete(cell.replace("\\", "/"))):
                raise DatasetError(f"{where(row)}: {shown(cell)} looks commented out; delete it")
            refuse_url(cell.encode(errors="replace"))
            if re.match(r"[A-Za-z]:[/\\]|\\\\", cell):
                raise DatasetError(
                    f"{where(row)}: {cell} is a path on a Windows machine; remove the part that "
                    f"leads to the images' folder, and pass that folder as {self._root_argument}="
                )

    def _check_suffixes(self, first: int, names: list[str], where: Where) -> None:
        for row, name in enumerate(names, first):
            if not _ENDS_AS_IMAGE.search(name) and not self._exists(name):
                self._refuse_row(where(row), name)

    def _refuse_row(self, place: str, name: str) -> NoReturn:
        raise DatasetError(
            f"{place}: {shown(name)} is not an image, as the other rows' are; "
            "correct it, or delete the row if it holds totals, units or a note"
        )

    def _probe(self, probes: list[tuple[int, str]], where: Where) -> None:
        """Some missing files are for the loader to report. If all are, the paths are misread."""
        if not probes:
            raise DatasetError("the dataset has no samples")
        if any(self._exists(name) for _, name in probes):
            return
        row, name = probes[0]
        path = os.path.join(os.fsdecode(os.path.abspath(self.root)), name)
        fix = "" if _ENDS_AS_IMAGE.search(name) else ', and suffix=".jpg" or the like for bare ids'
        raise DatasetError(
            f"{where(row)}: there is no file {path}, nor any other that was tried; "
            f"pass {self._root_argument}= with the folder that the paths start from{fix}"
        )


def _encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
