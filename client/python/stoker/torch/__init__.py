"""torch.utils.data.DataLoader, served by the Stoker daemon."""

from ._batch_size import find_batch_size
from ._buckets import BucketBatchSampler
from ._loader import DataLoader

__all__ = ["BucketBatchSampler", "DataLoader", "find_batch_size"]

BucketBatchSampler.__module__ = DataLoader.__module__ = find_batch_size.__module__ = __name__
