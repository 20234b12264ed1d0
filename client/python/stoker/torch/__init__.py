"""torch.utils.data.DataLoader, served by the Stoker daemon."""

from ._loader import DataLoader

__all__ = ["DataLoader"]

DataLoader.__module__ = __name__
