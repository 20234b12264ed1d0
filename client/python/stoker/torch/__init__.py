"""torch.utils.data.DataLoader, served by the Stoker daemon."""

from ._accelerate import prepare
from ._batch_size import find_batch_size
from ._buckets import BucketBatchSampler
from ._loader import DataLoader
from ._output import Batch

__all__ = ["Batch", "BucketBatchSampler", "DataLoader", "find_batch_size", "prepare"]

for _name in __all__:
    globals()[_name].__module__ = __name__
