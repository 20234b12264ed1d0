"""Every operation has its tolerance in the manual, and is timed beside its source."""

import re

import helpers
from stoker import ops

NAMES = {
    prefix + name
    for prefix, module in (("", ops), ("timm.", ops.timm), ("A.", ops.albumentations))
    for name, value in vars(module).items()
    if isinstance(value, type) and value is not ops.Operation
}


def test_the_manuals_table_has_each_once():
    page = (helpers.SOURCE / "docs/operations.md").read_text()
    table = page.partition("| Operation | Source | Tolerance |")[2].partition("\n\n")[0]
    cells = " ".join(re.findall(r"^\| ([^|]+)", table, re.MULTILINE))
    assert sorted(re.findall(r"`(.+?)`", cells)) == sorted(NAMES)


def test_each_is_timed():
    cases = (helpers.SOURCE / "tests/bench/operation_cases.py").read_text()
    timed = {name.removeprefix("v2.") for name in re.findall(r"^ +([\w.]+)\(", cases, re.MULTILINE)}
    by_other_names = {"PillowBlur", "timm.RandAugment", "timm.AutoAugment", "timm.AugMixAugment"}
    without_a_source = {"Views", "BucketCrop", "A.BboxParams", "A.KeypointParams"}
    assert NAMES - timed == by_other_names | without_a_source
