"""Labels and columns that come from Python or from pandas, which is never imported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _arguments
from .._errors import ArgumentError
from .columns import normalize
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
    return _one_per_image("labels", labels)


def column_values(columns: Any) -> dict[str, Any]:
    """A dataset's columns=, which may also be a DataFrame."""
    if columns is None:
        return {}
    if not hasattr(columns, "keys"):
        raise _arguments.wrong_type("columns", "a dict of lists, by name", columns)
    if "label" in columns:
        raise ArgumentError('pass the column "label" as labels')
    return {name: _one_per_image(f"columns[{name!r}]", each) for name, each in columns.items()}


def _one_per_image(name: str, values: Any) -> Any:
    if not isinstance(values, Iterable) or isinstance(values, (str, bytes, Mapping, set)):
        raise _arguments.wrong_type(name, "a list with one for each image", values)
    return normalize(values)
