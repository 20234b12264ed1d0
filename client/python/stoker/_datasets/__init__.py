"""Datasets: lists of samples held by libstoker, one kind in each module."""

from .base import Dataset as Dataset
from .folder import ImageFolder as ImageFolder
from .webdataset import WebDataset as WebDataset
