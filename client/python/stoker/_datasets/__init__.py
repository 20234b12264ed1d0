"""Datasets: lists of samples held by libstoker, one kind in each module."""

from .arrays import Arrays as Arrays
from .base import Dataset as Dataset
from .coco import Coco as Coco
from .folder import ImageFolder as ImageFolder
from .huggingface import HuggingFace as HuggingFace
from .segmentation import Segmentation as Segmentation
from .tables import ImageList as ImageList
from .tables import Manifest as Manifest
from .tables import Table as Table
from .webdataset import WebDataset as WebDataset
