"""The steps of a transform. Names, arguments, defaults and pixels are torchvision's on Pillow."""

from . import albumentations as albumentations
from . import timm as timm
from ._base import Operation as Operation
from ._boxes import ClampBoundingBoxes as ClampBoundingBoxes
from ._boxes import ConvertBoundingBoxFormat as ConvertBoundingBoxFormat
from ._boxes import RandomIoUCrop as RandomIoUCrop
from ._boxes import SanitizeBoundingBoxes as SanitizeBoundingBoxes
from ._geometry import CenterCrop as CenterCrop
from ._geometry import RandomCrop as RandomCrop
from ._geometry import RandomHorizontalFlip as RandomHorizontalFlip
from ._geometry import RandomResizedCrop as RandomResizedCrop
from ._geometry import RandomVerticalFlip as RandomVerticalFlip
from ._geometry import Resize as Resize
from ._mixing import CutMix as CutMix
from ._mixing import MixUp as MixUp
from ._normalize import Normalize as Normalize
from ._structure import Compose as Compose
from ._structure import RandomApply as RandomApply
from ._structure import RandomChoice as RandomChoice
from ._structure import RandomOrder as RandomOrder
from ._structure import Views as Views
from ._values import GaussianNoise as GaussianNoise
from ._values import RandomErasing as RandomErasing
