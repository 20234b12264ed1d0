"""What all datasets share: columns, and listings that are selected, joined and pickled."""

import pickle
import shutil

import numpy as np
import pytest

import helpers
import stoker
from stoker import _native
from stoker._datasets import Dataset, columns


def paths_of(dataset):
    return [dataset.path(index) for index in range(len(dataset))]


class Squares(columns.Column):
    def __init__(self, size):
        self.size, self.asked = size, []

    def __len__(self):
        return self.size

    def take(self, indices):
        self.asked += indices.tolist()
        return indices**2


def test_a_batch_has_its_share_of_each_column_when_it_asks(daemon, folder):
    squares = Squares(50)
    given = {"text": [f"t{i}" for i in range(50)], "half": [i / 2 for i in range(50)], "s": squares}
    dataset = Dataset(stoker.ImageFolder(folder)._listing, given)
    with stoker.Loader(dataset, batch_size=8, shuffle=True, ragged=True) as loader:
        batch = next(iter(loader))
    indices = batch.indices.copy()
    batch.indices[:] = 0
    assert list(batch.columns) == ["text", "half", "s"]
    assert batch.columns["text"] == [f"t{i}" for i in indices]
    assert np.array_equal(batch.columns["half"] * 2, indices)
    assert "s" in batch.columns
    assert squares.asked == []
    assert np.array_equal(batch.columns["s"], indices**2)
    with pytest.raises(stoker.ArgumentError, match="50 images, but 2 values of 'short'"):
        Dataset(dataset._listing, {"short": [1, 2]})


def test_labels_that_are_not_integers_come_from_their_column(daemon, folder):
    rows = np.random.default_rng(0).random((50, 4), np.float32)
    dataset = Dataset(stoker.ImageFolder(folder)._listing, {"label": rows})
    dataset = pickle.loads(pickle.dumps(dataset))
    assert np.array_equal(dataset.targets, rows)
    with stoker.Loader(dataset, batch_size=8, shuffle=True, ragged=True) as loader:
        for batch in loader:
            assert np.array_equal(batch.labels, rows[batch.indices])


def test_columns_stay_lazy_through_selection_and_concatenation():
    squares = Squares(10)
    joined = columns.concatenate([np.array([-1, -2]), columns.select(squares, np.array([9, 3, 3]))])
    assert squares.asked == []
    assert columns.take(joined, np.array([4, 0, 2, 1])).tolist() == [9, -1, 81, -2]
    assert list(columns.concatenate([["a"], np.array(["b", "c"])])) == ["a", "b", "c"]


def test_a_selection_has_the_chosen_samples(daemon, folder):
    whole = stoker.ImageFolder(folder)
    chosen = [49, 0, 7, 7]
    part = pickle.loads(pickle.dumps(Dataset(*whole._select(np.array(chosen)))))
    assert paths_of(part) == [whole.path(index) for index in chosen]
    assert part.targets == [whole.targets[index] for index in chosen]
    assert whole._listing.select(None).fingerprint() == whole._listing.fingerprint()
    for index in (-1, 50):
        with pytest.raises(stoker.ArgumentError, match=f"index {index} is outside"):
            whole._select(np.array([index]))
    with pytest.raises(stoker.DatasetError, match="no samples"):
        whole._select(np.array([], np.int64))


def test_copies_of_concatenated_folders_match(daemon, tmp_path):
    helpers.make_folder(tmp_path / "one/set", 3)
    helpers.make_folder(tmp_path / "one/set2/deep", 4, seed=1)
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    fingerprints = set()
    for top in (tmp_path / "one", tmp_path / "two"):
        parts = [stoker.ImageFolder(top / "set"), stoker.ImageFolder(top / "set2/deep")]
        whole = Dataset(_native.Dataset.concatenate(*(part._listing for part in parts)))
        assert whole.root == str(top)
        assert paths_of(whole) == paths_of(parts[0]) + paths_of(parts[1])
        assert whole.targets == parts[0].targets + parts[1].targets
        fingerprints.add(whole._listing.fingerprint())
    assert len(fingerprints) == 1


def test_a_damaged_pickle_is_refused(daemon, folder):
    saved = stoker.ImageFolder(folder)._listing.save()
    for damaged in (b"", saved[:-1], b"x" + saved[1:]):
        with pytest.raises(stoker.ArgumentError, match="saved dataset is damaged"):
            _native.Dataset.load(b"/", damaged)
