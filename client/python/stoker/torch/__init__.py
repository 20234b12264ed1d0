"""torch.utils.data.DataLoader, served by the Stoker daemon."""

from ._buckets import BucketBatchSampler
from ._loader import DataLoader

__all__ = ["BucketBatchSampler", "DataLoader"]

BucketBatchSampler.__module__ = DataLoader.__module__ = __name__
