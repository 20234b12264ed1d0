"""timm's steps, under its names and with its defaults."""

from ._configs import augment_and_mix_transform as augment_and_mix_transform
from ._configs import auto_augment_transform as auto_augment_transform
from ._configs import rand_augment_transform as rand_augment_transform
from ._geometry import CenterCropOrPad as CenterCropOrPad
from ._geometry import RandomCropOrPad as RandomCropOrPad
from ._geometry import RandomPad as RandomPad
from ._geometry import RandomResizedCropAndInterpolation as RandomResizedCropAndInterpolation
from ._geometry import ResizeKeepRatio as ResizeKeepRatio
from ._geometry import TrimBorder as TrimBorder
from ._policies import AugmentOp as AugmentOp
from ._policies import AugMixAugment as AugMixAugment
from ._policies import AutoAugment as AutoAugment
from ._policies import RandAugment as RandAugment
from ._values import Mixup as Mixup
from ._values import RandomErasing as RandomErasing
