"""timm's steps, under its names and with its defaults."""

from ._values import Mixup as Mixup
from ._values import RandomErasing as RandomErasing
