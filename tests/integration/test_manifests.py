"""ImageList, Manifest and Table, on files as people and their programs write them."""

import json
import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import stoker
from helpers import decode, picture, save_jpeg
from stoker._datasets import rows, textfile

NAMES = ["images/a.jpg", "images/b 2.jpg", "images/c.jpg"]
CSV = (
    "path,label,weight,caption\n"
    'images/a.jpg,dog,0.5,"A dog, ""Rex"""\n'
    "images/b 2.jpg,cat,1200.25,Café\n"
    "images/c.jpg,dog,2,Two dogs\n"
)
SEMICOLONS = CSV.replace(",", ";").replace("dog; ", "dog, ")
RECORDS = [
    {"file_name": NAMES[0], "label": "dog", "weight": 0.5, "caption": 'A dog, "Rex"'},
    {"file_name": NAMES[1], "label": "cat", "weight": 1200.25, "caption": "Café"},
    {"caption": "Two dogs", "weight": "2", "label": "dog", "file_name": NAMES[2]},
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("listed")
    for seed, name in enumerate([*NAMES, "ids/007.jpg", "ids/8.jpg", "odd/a,b.jpg", "odd/bare"]):
        save_jpeg(root / name, picture(8, 8, seed))
    return root


@pytest.fixture
def load(root):
    def load(content, name="m.csv", **options):
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return stoker.Manifest(root / name, **options)

    return load


def names_of(dataset):
    return [os.path.relpath(dataset.path(k), dataset.root) for k in range(len(dataset))]


def targets_of(dataset):
    return np.asarray(dataset.targets[:]).tolist()


def labelled(*labels, delimiter=","):
    return "".join(f"{a}{delimiter}{b}\n" for a, b in zip(["path", *NAMES], ["label", *labels]))


SAME = {
    "plain": CSV,
    "bom": CSV.encode("utf-8-sig"),
    "excel's unicode text": SEMICOLONS.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-be"),
    "old mac": CSV.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("0.5", "0,5").replace("1200.25", "1.200,25"),
    "thousands": CSV.replace("1200.25", '"1,200.25"').replace("0.5", "5e-1"),
    "sep line": "sep=|\r\n" + SEMICOLONS.replace(";", "|"),
    "titles": "Pets of 2024,,,\n,,,\nExported by,Ann\n" + CSV,
    "blank rows": CSV.replace("\n", "\n \n,,,\n"),
    "padding": SEMICOLONS.replace(";", " ; ").replace("\n", " \n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "header case": CSV.replace("path,label,weight,caption", "File Name,LABEL ,Weight,Caption"),
    "backslashes": CSV.replace("/", "\\"),
    "joined files": CSV.replace("images/c", "\ufeffpath,label,weight,caption\nimages/c"),
    "no-break spaces": CSV.replace("Two dogs", "Two\xa0dogs").replace("1200", "1\xa0200"),
    "code fence": f"```csv\n{CSV}```",
    "json lines": JSONL,
    "json lines from windows": JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_dataset(load, form):
    dataset = pickle.loads(pickle.dumps(load(SAME[form])))
    assert names_of(dataset) == NAMES
    assert dataset.classes == ["cat", "dog"] and dataset.targets == [1, 0, 1]
    assert dataset.columns["weight"].tolist() == [0.5, 1200.25, 2]
    assert list(dataset.columns["caption"]) == ['A dog, "Rex"', "Café", "Two dogs"]


@pytest.mark.parametrize(
    "content",
    [
        "images/a.jpg 3\nimages/b 2.jpg 0\nimages/c.jpg 12",
        'path label\nimages/a.jpg\t3\n"images/b 2.jpg"   0 \nimages/c.jpg 12\n',
        "# my list\nimages/a.jpg 3\nimages/b 2.jpg 0\nimages/c.jpg 12\n",
        "images/a.jpg,3\nimages/b 2.jpg,0\nimages/c.jpg,12\n",
        "Pets,\n3,images/a.jpg\n0,images/b 2.jpg\n12,images/c.jpg\n",
        "Bild;Art\nimages/a.jpg;3\nimages/b 2.jpg;0\nimages/c.jpg;12\n",
        ",image,grade\n0,images/a.jpg,3.0\n1,images/b 2.jpg,0.0\n2,images/c.jpg,12.0\n",
    ],
)
def test_headers_that_are_absent_or_unusual(load, content):
    dataset = load(content)
    assert names_of(dataset) == NAMES and dataset.targets == [3, 0, 12] and dataset.classes == []


def test_lists_without_labels(load):
    names = [*NAMES, "odd/a,b.jpg", "odd/bare"]
    dataset = load("\n".join(names))
    assert names_of(dataset) == names and dataset.targets == [-1] * 5
    dataset = load('image\ttext\nimages/a.jpg\t"Hi" she said\nimages/c.jpg\t"Two\nlines"\n')
    assert list(dataset.columns["text"]) == ['"Hi" she said', "Two\nlines"]
    assert dataset.targets == [-1, -1]
    assert load("image,seg\nimages/a.jpg,masks/a.png\n").classes == []


def test_bare_ids(load, root):
    for header in ("id,breed\n", "foto,ras\n", ""):
        dataset = load(header + "007,pug\n8,collie\n", root=root / "ids", suffix=".jpg")
        assert names_of(dataset) == ["007.jpg", "8.jpg"] and dataset.targets == [1, 0]
    with pytest.raises(stoker.DatasetError, match="line 3: 'Total' is not an image"):
        load("id,label\n8,1\nTotal,1\n", root=root / "ids", suffix=".jpg")


def test_first_rows_with_missing_files_are_not_taken_for_titles(load, root):
    dataset = load("5,0.5\n6,1.5\n8,2.5\n", root=root / "ids", suffix=".jpg")
    assert names_of(dataset) == ["5.jpg", "6.jpg", "8.jpg"]


def test_a_column_with_a_word_among_its_numbers_stays_text(load):
    with pytest.warns(stoker.LoaderWarning, match="line 2: 'about 0.5' is not a number"):
        dataset = load(CSV.replace("0.5", "about 0.5"))
    assert list(dataset.columns["weight"]) == ["about 0.5", "1200.25", "2"]
    assert load(CSV.replace("0.5", "007")).columns["weight"][0] == "007"


def test_code_pages(load):
    with pytest.warns(stoker.LoaderWarning, match="line 3.*Windows-1252.*Café"):
        assert load(CSV.encode("cp1252")).columns["caption"][1] == "Café"
    for encoding, word in (("cp1251", "кошка"), ("gbk", "狗"), ("cp932", "ねこ")):
        content = labelled("a", word, "a").encode(encoding)
        with pytest.raises(stoker.DatasetError, match=r"line 3.*encoding="):
            load(content)
        assert load(content, encoding=encoding).classes == ["a", word]


HOT = [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("labels", "options", "targets", "classes"),
    [
        (["1.0", "2", "-1"], {}, [1, 2, -1], []),
        (["1.0", "2", "0"], {"label_type": "float"}, [1.0, 2.0, 0.0], []),
        (["0.5", "2", "1e1"], {}, [0.5, 2.0, 10.0], []),
        (['"0,5"', "2", "3"], {"decimal": ","}, [0.5, 2.0, 3.0], []),
        (["1.125", "2.500", "3.000"], {}, [1.125, 2.5, 3.0], []),
        (["0", "1.200", "3"], {"decimal": ","}, [0, 1200, 3], []),
        (["TRUE", "false", "True"], {}, [1, 0, 1], []),
        (["007", "010", "007"], {"label_type": "int"}, [7, 10, 7], []),
        (["007", "010", "007"], {"label_type": "text"}, [0, 1, 0], ["007", "010"]),
        (["é", "e\u0301", "none"], {}, [1, 1, 0], ["none", "é"]),
        (["Dog", "dog.", "cat"], {"classes": ["dog", "emu", "cat"]}, [0, 0, 2], None),
        (["2", "0", "1.0"], {"classes": ["dog", "emu", "cat"]}, [2, 0, 1], None),
        (["2", "1", "3.0"], {"classes": ["1", "2", "3"]}, [1, 0, 2], None),
        (["NA", "EU", "NA"], {"classes": ["NA", "EU"]}, [0, 1, 0], None),
        (["b", "", "#N/A"], {"missing": "keep"}, [0, -1, -1], ["b"]),
        (["4", "n/a", "5"], {"missing": "skip"}, [4, 5], []),
        (["a|b", "c", "a"], {"separator": "|"}, HOT, ["a", "b", "c"]),
        (["0 1", "2", "0"], {"separator": " "}, HOT, []),
        (["a b", "", "a"], {"separator": " "}, [[1, 1], [0, 0], [1, 0]], ["a", "b"]),
        (["\"['a', 'b']\"", "['c']", "['a']"], {}, HOT, ["a", "b", "c"]),
        (["[1 1 0]", "[0 0 1]", "[1 0 0]"], {}, HOT, []),
    ],
)
def test_labels(load, labels, options, targets, classes):
    dataset = load(labelled(*labels), **options)
    assert targets_of(dataset) == targets
    assert dataset.classes == options.get("classes", classes)
    if np.ndim(targets) == 1:
        assert type(targets_of(dataset)[0]) is type(targets[0])


def test_a_column_for_each_class(load):
    content = "path,a,b,c\nimages/a.jpg,1,1,0\nimages/b 2.jpg,0,0,1.0\nimages/c.jpg,TRUE,0,0\n"
    dataset = load(content, label=["a", "B", 3])
    assert targets_of(dataset) == HOT and dataset.classes == ["a", "b", "c"]
    with pytest.raises(stoker.DatasetError, match=r"\['a', 'b', 'c'\] holds the labels"):
        load(content)
    assert load(CSV, label="weight").columns["label_"][0] == "dog"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (labelled(1, "007", 3), "line 3: the label '007' could be.*label_type="),
        (labelled(1, "", 3), "line 3: a label is missing.*missing="),
        (labelled("a", "b", "#REF!"), "line 4: the label '#REF!' marks a gap"),
        (labelled(1, "about 2", 3), "line 3: the label 'about 2' is not a number"),
        (labelled(1, "inf", 3), "line 3: the label 'inf' is not a number"),
        (labelled("cat", "dog", "Cat"), "line 4: the label 'Cat' is nearly 'cat' .*line 2"),
        (labelled("cat", "dog", "cat dog"), "line 4.*looks like several; pass separator="),
        (labelled("3 7", "1 2", "4 5"), "line 2.*looks like several"),
        (labelled(1, '"1,234"', 3), "line 3: the label '1,234' could be.*decimal="),
        (labelled("0,5", "1.5", 3, delimiter=";"), "line 2: '0,5' has a comma.*decimal="),
        (labelled(0, "1.200", 3), "line 3: '1.200' could have a decimal point.*decimal="),
        (labelled("[1 5]", "[2 3]", "[0 4]"), "could be classes or values"),
        (labelled(1, "0,5", 3), "line 3: '5' lies beyond the 2 columns"),
        (labelled(1, 2, 3) + "Total,6\n", "line 5: 'Total' is not an image"),
        (CSV.replace("\n", "\n(file),(name),(kg),\n", 1), r"line 2: '\(file\)' is not an image"),
        (labelled('"a', "b", 'c"'), "line 2: a quote.*is not closed"),
        (labelled(1, 2, 3) + "#images/a.jpg,4\n", "line 5.*looks commented out"),
        (labelled(1, 2, 3) + ",4\n", "line 5: there is no path"),
        ("images/a.jgp,1\nimages/c.jpg,2\n", "line 1: 'images/a.jgp' is not an image"),
        ("id,label\n007,1\n", "line 2: there is no file .*007.*root=.*suffix="),
        ("path,label\nC:\\pets\\a.jpg,1\n", "line 2.*Windows.*root="),
        ("path,label\ns3://pets/a.jpg,1\n", "mount the bucket"),
        ("path,label\n", "lists no images"),
        ("", "lists no images"),
        (b"PK\3\4....", "Excel workbook.*save it as CSV"),
        (JSONL + '{"file_name": "a.jpg",}\n', "line 4, column 2.: not valid JSON"),
        (JSONL + "[1]\n", r"line 4: \[1\] is not an object"),
        (JSONL + '{"a": ' + "[" * 100_000, "line 4.*nested deeper than the limit of 64"),
        ('{"images": [], "annotations": []}', "stoker.Coco"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_is_wrong_or_ambiguous_is_named(load, content, message):
    with pytest.raises(stoker.Error, match=message):
        load(content)


def test_limits(load, root, monkeypatch):
    os.mkfifo(root / "fifo.csv")
    with pytest.raises(stoker.DatasetError, match="not a regular file"):
        stoker.Manifest(root / "fifo.csv")
    with open(root / "huge.csv", "wb") as file:
        file.truncate(textfile.MAX_BYTES + 1)
    with pytest.raises(stoker.DatasetError, match="over the limit"):
        stoker.Manifest(root / "huge.csv")
    (root / "huge.csv").unlink()
    with pytest.raises(stoker.DatasetError, match="line 5: longer than the limit"):
        load(CSV + "x" * (textfile.MAX_LINE + 1))
    monkeypatch.setattr(rows, "MAX_COLUMNS", 3)
    with pytest.raises(stoker.DatasetError, match="limit of 3 columns"):
        load(CSV)


def test_many_rows_are_stored_compactly(load):
    count = 20_000
    content = "path,label,text\n" + "".join(f"images/a.jpg,c{k % 7},t{k}\n" for k in range(count))
    tracemalloc.start()
    dataset = load(content)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 20 * count
    assert dataset.targets == [k % 7 for k in range(count)]
    assert list(dataset.columns["text"]) == [f"t{k}" for k in range(count)]
    with pytest.raises(stoker.DatasetError, match=f"line {count + 2}: a label is missing"):
        load(content + "images/a.jpg,,t\n")


def test_batches_have_the_listed_images(daemon, load, root):
    dataset = load(labelled("a|b", "c", "a"), separator="|")
    (batch,) = stoker.Loader(dataset, batch_size=3, dtype="uint8")
    assert np.array_equal(batch.images, [np.asarray(decode(root / name)) for name in NAMES])
    assert batch.labels.dtype == np.float32 and batch.labels.tolist() == HOT


@pytest.mark.parametrize(
    ("labels", "targets", "classes"),
    [
        (None, [-1, -1, -1], []),
        (np.uint8([2, 0, 1]), [2, 0, 1], []),
        (iter(["b", "a", "b"]), [1, 0, 1], ["a", "b"]),
        ([0.0, 1.0, 2.0], [0.0, 1.0, 2.0], []),
        ([["a", "b"], {"c"}, ("a",)], HOT, ["a", "b", "c"]),
        ([[0, 1], [2], [0]], HOT, []),
        (HOT, HOT, []),
        (np.array(HOT, bool), HOT, []),
    ],
)
def test_image_list(root, labels, targets, classes):
    paths = [root / NAMES[0], NAMES[1], NAMES[2].encode()]
    dataset = stoker.ImageList(paths, labels, root=root, columns={"text": ["x", "y", "z"]})
    assert names_of(dataset) == NAMES and dataset.columns["text"] == ["x", "y", "z"]
    assert targets_of(dataset) == targets and dataset.classes == classes


def test_image_list_names_what_is_wrong(root):
    with pytest.raises(stoker.ArgumentError, match="3 images, but 2 labels"):
        stoker.ImageList(NAMES, [0, 1], root=root)
    with pytest.raises(stoker.DatasetError, match=r"labels\[2\]: the label '2' is not among"):
        stoker.ImageList(NAMES, [0, 1, 2], root=root, classes=["a", "b"])
    with pytest.raises(stoker.DatasetError, match=r"labels\[1\]: a label is missing"):
        stoker.ImageList(NAMES, ["a", None, "b"], root=root)


def test_a_dataframe(root):
    frame = pd.DataFrame(
        {
            "file": pd.array(NAMES, "string"),
            "kind": pd.Categorical(["dog", "cat", "dog"], ["dog", "emu", "cat"]),
            "age": pd.array([3, None, 5], "Int64"),
            "tame": pd.array([True, False, True], "boolean"),
            "tags": [["a", "b"], np.array(["c"]), ["a"]],
            "note": ["x", None, "z"],
        },
        index=pd.MultiIndex.from_tuples([("p", 9), ("q", 9), ("p", 9)]),
    )
    dataset = stoker.Table(frame, label="kind", root=root)
    assert names_of(dataset) == NAMES
    assert dataset.classes == ["dog", "emu", "cat"] and dataset.targets == [0, 2, 0]
    assert dataset.columns["note"] == ["x", None, "z"]
    assert dataset.columns["tame"].tolist() == [True, False, True]
    np.testing.assert_array_equal(dataset.columns["age"], [3, np.nan, 5])
    assert targets_of(stoker.Table(frame, root=root)) == HOT
    indexed = frame.set_index("file")[::-1]
    assert names_of(stoker.Table(indexed, image="file", root=root)) == NAMES[::-1]

    with pytest.raises(stoker.DatasetError, match=r"row 1 \(index \('q', .*missing="):
        stoker.Table(frame, label="age", root=root)
    dataset = stoker.Table(frame, label=["age", "tame"], root=root, missing="skip")
    assert targets_of(dataset) == [[3, 1], [5, 1]] and list(dataset.columns["note"]) == ["x", "z"]
    targets = stoker.Table(frame, label="age", root=root, missing="keep").targets
    assert targets == [3, -1, 5] and type(targets[0]) is int
    with pytest.raises(stoker.ArgumentError, match="label='sort' matches none"):
        stoker.Table(frame, label="sort", root=root)
    ids = pd.DataFrame([[8, 1]])
    assert names_of(stoker.Table(ids, root=root / "ids", suffix="jpg")) == ["8.jpg"]
