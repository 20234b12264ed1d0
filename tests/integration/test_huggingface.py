"""HuggingFace: real `datasets` tables, made here and read in place."""

import io
import os
import pickle

import numpy as np
import pytest

import helpers
import stoker

datasets = pytest.importorskip("datasets")
pytestmark = pytest.mark.usefixtures("offline_datasets")

COUNT = 30
NAMES = ["zebra", "ant", "moth"]


def in_memory():
    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=NAMES),
        tags=datasets.Sequence(datasets.ClassLabel(names=NAMES)),
        number=datasets.Value("int32"),
        score=datasets.Value("float32"),
        text=datasets.Value("string"),
    )
    rows = {
        "image": [{"bytes": helpers.jpeg_bytes(n), "path": f"{n}.jpg"} for n in range(COUNT)],
        "label": [n % 3 for n in range(COUNT)],
        "tags": [list(range(n % 4)) for n in range(COUNT)],
        "number": list(range(COUNT)),
        "score": [n / 4 for n in range(COUNT)],
        "text": [f"a {NAMES[n % 3]}" for n in range(COUNT)],
    }
    return datasets.Dataset.from_dict(rows, features)


def stored(table, path, **options):
    table.save_to_disk(str(path), **options)
    return datasets.load_from_disk(str(path))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return stored(in_memory(), tmp_path_factory.mktemp("table"), num_shards=3)


def assert_same(table, **options):
    dataset = pickle.loads(pickle.dumps(stoker.HuggingFace(table, **options)))
    rows = list(table)
    assert dataset.targets == [row["label"] for row in rows]
    assert list(dataset.columns["text"]) == [row["text"] for row in rows]
    helpers.assert_pixels(dataset, [row["image"].convert("RGB") for row in rows])
    return dataset


def test_images_are_read_in_their_arrow_files(daemon, table):
    dataset = assert_same(table)
    assert dataset.classes == NAMES
    assert {dataset.path(n) for n in range(COUNT)} == {f["filename"] for f in table.cache_files}
    assert helpers.jpeg_bytes(7) not in pickle.dumps(dataset)
    with stoker.Loader(dataset, batch_size=8, shuffle=True) as loader:
        batch = next(iter(loader))
    assert set(batch.columns) == {"tags", "number", "score", "text"}
    assert batch.columns["number"].dtype == np.int32
    assert np.array_equal(batch.columns["score"] * 4, batch.indices)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.select(range(7, 23)),
        lambda table: table.select([29, 3, 3, 11]),
        lambda table: table.shuffle(seed=1).select(range(5, 20)),
        lambda table: table.filter(lambda number: number % 4 == 1, input_columns="number"),
        lambda table: table.shuffle(seed=2).flatten_indices(writer_batch_size=4),
        lambda table: datasets.concatenate_datasets([table.shuffle(seed=3), table.select([4, 2])]),
    ],
    ids=["slice", "select", "shuffle", "filter", "batches", "concatenate"],
)
def test_the_tables_own_order_is_kept(daemon, table, change):
    changed = change(table)
    dataset = assert_same(changed)
    assert all(dataset.path(index).endswith(".arrow") for index in range(len(changed)))


def test_cells_in_files_in_memory_and_by_path_mix(daemon, table, tmp_path):
    (tmp_path / "own.jpg").write_bytes(helpers.jpeg_bytes(99))
    row = {**in_memory().remove_columns("image")[0], "image": str(tmp_path / "own.jpg")}
    by_path = datasets.Dataset.from_list([row], table.features)
    assert_same(by_path)
    assert_same(in_memory().select(range(3, 9)))
    assert_same(datasets.concatenate_datasets([in_memory(), by_path, table]).shuffle(seed=0))


@pytest.mark.parametrize("kind", ["binary", "large_binary", "string"])
def test_plain_columns_and_gaps(daemon, tmp_path, kind):
    jpeg = helpers.jpeg_bytes(1)
    (tmp_path / "a.jpg").write_bytes(jpeg)
    cell = str(tmp_path / "a.jpg") if kind == "string" else jpeg
    features = datasets.Features(img=datasets.Value(kind), label=datasets.Value("string"))
    rows = {"img": [None, cell], "label": ["not the", "target"]}
    table = stored(datasets.Dataset.from_dict(rows, features), tmp_path / "table")
    dataset = stoker.HuggingFace(table, image="img", label=None)
    assert (dataset.targets, dataset.columns["label_"][1]) == ([-1, -1], "target")
    helpers.assert_pixels(dataset.subset([1]), [helpers.decode(io.BytesIO(jpeg))])
    with (
        stoker.Loader(dataset, batch_size=1) as loader,
        pytest.raises(stoker.SampleError, match="<image 0 in memory>: .*empty"),
    ):
        next(iter(loader))


def test_other_kinds_of_label(table):
    part = table.select([6, 0, 1, 3])
    tags = stoker.HuggingFace(part, label="tags")
    assert tags.classes == NAMES
    assert tags.targets[:].tolist() == [[1, 1, 0], [0, 0, 0], [1, 0, 0], [1, 1, 1]]
    assert stoker.HuggingFace(part, label="score").targets.tolist() == [1.5, 0, 0.25, 0.75]
    assert stoker.HuggingFace(part, label="number").targets == [6, 0, 1, 3]
    text = stoker.HuggingFace(part, label="text")
    assert (text.classes, text.targets) == (["a ant", "a zebra"], [1, 1, 0, 1])
    assert stoker.HuggingFace(part, classes=sorted(NAMES)).targets == [2, 2, 0, 2]


def test_a_file_that_was_replaced_is_never_misread(daemon, tmp_path):
    table = stored(in_memory(), tmp_path / "table")
    before = stoker.HuggingFace(table)
    other = stored(in_memory().shuffle(seed=0), tmp_path / "other")
    os.replace(other.cache_files[0]["filename"], table.cache_files[0]["filename"])
    with (
        stoker.Loader(before, batch_size=1) as loader,
        pytest.raises(stoker.SampleError, match="has changed since it was indexed"),
    ):
        next(iter(loader))
    helpers.assert_pixels(stoker.HuggingFace(table), [row["image"] for row in in_memory()])


def test_what_is_not_a_table_of_images_is_refused(table):
    remote = datasets.Dataset.from_dict({"image": ["s3://bucket/a.jpg"], "label": [0]})
    for given, options, cause in [
        (table.to_iterable_dataset(), {}, "without streaming=True"),
        (datasets.DatasetDict(train=table), {}, r"splits \['train'\]; pass one"),
        ("imagenet-1k", {}, "must be a datasets.Dataset"),
        (table, {"image": "img"}, r"no column 'img' among \['image'"),
        (table, {"label": "y"}, "or pass label=None"),
        (table, {"image": "tags"}, "'tags' holds list"),
        (table.select([]), {}, "no samples"),
        (remote, {}, "mount the bucket"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            stoker.HuggingFace(given, **options)
