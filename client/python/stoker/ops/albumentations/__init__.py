"""Steps with the names, arguments and defaults of Albumentations 2.0.8, and OpenCV's pixels."""

from ._normalize import Normalize as Normalize
from ._normalize import ToFloat as ToFloat
from ._structure import Compose as Compose
from ._structure import NoOp as NoOp
from ._structure import OneOf as OneOf
from ._structure import RandomOrder as RandomOrder
from ._structure import Sequential as Sequential
from ._structure import SomeOf as SomeOf
from ._targets import BboxParams as BboxParams
from ._targets import KeypointParams as KeypointParams
