"""What operations.py times: each operation as its own library's users write it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import albumentations
import numpy
import timm.data
from torchvision import transforms
from torchvision.transforms import v2


class Form(NamedTuple):
    """A way to hold an image: how a Pillow image gets there, by `make` and by translated steps."""

    make: Callable
    before: list
    call: Callable = lambda transform, image: transform(image)


FORMS = {
    "pillow": Form(lambda image: image, []),
    "levels": Form(v2.functional.pil_to_tensor, [v2.PILToTensor()]),
    "floats": Form(transforms.ToTensor(), [transforms.ToTensor()]),
    "array": Form(
        numpy.array, [albumentations.Compose([])], lambda transform, image: transform(image=image)
    ),
}

NAMES = {"A": albumentations, "timm": timm.data, "v2": v2}

_BY_FORMS = {
    ("pillow", "levels"): """
        v2.Resize(160)
    """,
}

CASES = {
    line.strip(): forms for forms, text in _BY_FORMS.items() for line in text.strip().splitlines()
}
