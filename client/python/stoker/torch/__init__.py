"""torch.utils.data.DataLoader, served by the Stoker daemon."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "stoker.torch needs PyTorch: pip install torch", name="torch"
    ) from None

from ._accelerate import prepare
from ._batch_size import find_batch_size
from ._buckets import BucketBatchSampler
from ._loader import DataLoader
from ._output import Batch

__all__ = ["Batch", "BucketBatchSampler", "DataLoader", "find_batch_size", "prepare"]

for _name in __all__:
    globals()[_name].__module__ = __name__
