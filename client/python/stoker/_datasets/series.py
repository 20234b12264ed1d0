"""Labels and columns that come from Python or from pandas, which is never imported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _arguments
from .columns import Column, normalize
from .labels import LabelReader


def is_pandas(value: object) -> bool:
    return hasattr(value, "isna") and hasattr(value, "iloc")


def series_values(series: Any) -> Any:
    """An array of numbers, with NaN for gaps, or a list with None for them."""
    if str(series.dtype) == "category":
        series = series.astype(object).infer_objects()
    gaps = np.asarray(series.isna())
    if series.dtype.kind in "biuf":
        if gaps.any():
            return series.to_numpy(np.float64, na_value=np.nan)
        return np.array(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
    return [None if gap else value for gap, value in zip(gaps.tolist(), series.tolist())]


def label_values(labels: Any, reader: LabelReader) -> Any:
    """Labels from Python or pandas, as the reader takes them."""
    if is_pandas(labels) and labels.ndim == 2:
        return {str(name): series_values(series) for name, series in labels.items()}
    if is_pandas(labels):
        if str(labels.dtype) == "category" and reader.classes is None and not reader.wants_numbers:
            names = labels.cat.categories.tolist()
            reader.classes = names if all(isinstance(name, str) for name in names) else None
        values = series_values(labels)
        # pandas makes floats of integers that have gaps.
        gapped = isinstance(values, np.ndarray) and np.isnan(values).any()
        return values.tolist() if gapped else values
    if not isinstance(labels, Iterable) or isinstance(labels, (str, bytes, Mapping, set)):
        raise _arguments.wrong_type("labels", "a list with one for each image", labels)
    whole = hasattr(labels, "__array__") or isinstance(labels, Column)
    return normalize(labels if whole else list(labels))
