"""What the manual takes its reader to have: files, and names such as `model` and `transform`."""

import io
import shutil
import tarfile
import textwrap

import numpy as np
from PIL import Image

import annotating
import helpers

IMAGES = 16


def _write_tar(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))


def _write_pair(image, mask):
    helpers.save_jpeg(image, helpers.picture(48, 40))
    mask.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.eye(40, 48, dtype=np.uint8)).save(mask)


def make_files(root):
    """Needs a daemon. Returns `root`, where the samples' relative paths start."""
    helpers.make_folder(root / "imagenet/train", IMAGES)
    helpers.make_folder(root / "imagenet/val", 6, seed=1)

    for number in range(IMAGES):
        members = {"jpg": helpers.jpeg_bytes(number), "cls": b"1", "txt": b"a caption"}
        members = {f"{number}.{extension}": content for extension, content in members.items()}
        _write_tar(root / f"shards/train-{number:04}.tar", members)
    _write_tar(root / "train.tar", {f"{k}.jpg": helpers.jpeg_bytes(k) for k in range(IMAGES)})

    for name in "pets/a.jpg", "pets/b.jpg", "train/a.jpg", "train/b.jpg":
        helpers.save_jpeg(root / name, helpers.picture(48, 40))
    (root / "pets/train.csv").write_text("path,label\na.jpg,cat\nb.jpg,dog\n")
    (root / "train.csv").write_text("id,breed\na,pug\nb,collie\n")

    (root / "coco/annotations").mkdir(parents=True)
    for split in "train2017", "val2017":
        images = root / "coco" / split
        annotating.make_coco(images)
        shutil.move(images / "coco.json", root / f"coco/annotations/instances_{split}.json")

    _write_pair(root / "images/a.jpg", root / "masks/a.png")
    _write_pair(root / "VOC2012/JPEGImages/a.jpg", root / "VOC2012/SegmentationClass/a.png")
    _write_pair(
        root / "leftImg8bit/train/a_leftImg8bit.jpg", root / "gtFine/train/a_gtFine_labelIds.png"
    )
    return root


_EVERYWHERE = f"""
import numpy
import stoker
from stoker import ops

MEAN, STD = {helpers.MEAN}, {helpers.STD}
_folder = stoker.ImageFolder("imagenet/train")
paths, labels = [_folder.path(k) for k in range(len(_folder))], numpy.array(_folder.targets)
_columns = dict(caption=["a photo"] * len(paths), weight=labels + 1.0)
train = dataset = stoker.ImageList(paths, labels, columns=_columns)
normalize = ops.Normalize(MEAN, STD)
steps = [ops.RandomResizedCrop(16), normalize]

def step(images, labels=None):
    assert len(images.shape) == 4 and (labels is None or labels.shape == (images.shape[0],))

train_on = infer = step
"""

_PYTORCH = """
import torch
import torchvision
from torch.utils.data import default_collate
from torchvision.transforms import v2

transform = torchvision.transforms.Compose(
    [torchvision.transforms.RandomResizedCrop(16), torchvision.transforms.ToTensor()]
)
dataset = torchvision.datasets.ImageFolder("imagenet/train", transform)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 3))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
loss_function = cross_entropy = torch.nn.functional.cross_entropy
loader = stoker.torch.DataLoader(dataset, 4)
"""

_LOADER = "loader = stoker.Loader(train, steps, batch_size=8)\n"

_BEFORE = {
    "README": (_PYTORCH, "del stoker"),
    "annotations": (
        _PYTORCH,
        """
        import pandas
        from torchvision import tv_tensors

        coco = stoker.Coco("coco/train2017", "coco/annotations/instances_train2017.json")
        segmentation = stoker.Segmentation("images", "masks")
        model = torch.nn.Conv2d(3, 2, 1)
        _row = dict(path="images/a.jpg", mask_path="masks/a.png", boxes=[[1, 2, 9, 9]])
        frame = pandas.DataFrame([dict(_row, labels=[3], difficult=[False], label=0)])
        landmarks = [numpy.ones((1, 5, 2))]

        def mask_rcnn(images, targets):
            assert [each["boxes"].shape[1] for each in targets] == [4] * len(images)
        """,
    ),
    "batch-size": (_PYTORCH,),
    "datasets": (
        """
        dataset = stoker.ImageList(paths * 200, numpy.tile(labels, 200))
        train, extra = _folder, stoker.ImageList(paths, labels)
        images = numpy.zeros((len(labels), 8, 8, 3), numpy.uint8)
        """,
        """
        import datasets

        _cell = dict(bytes=open(paths[0], "rb").read(), path=None)
        _table = datasets.Dataset.from_dict(dict(img=[_cell] * 1001, label=[0] * 1001))
        _table.cast_column("img", datasets.Image()).to_parquet("train-0.parquet")
        """,
    ),
    "distributed": (
        _PYTORCH,
        "_store = torch.distributed.HashStore()",
        "torch.distributed.init_process_group('gloo', store=_store, rank=0, world_size=1)",
    ),
    "frameworks": (_PYTORCH, "import accelerate; accelerator = accelerate.Accelerator(cpu=True)"),
    "manifests": (
        """
        import pandas

        captions = ["a cat", "a dog"]
        dataframe = pandas.DataFrame(dict(file=["a.jpg", "b.jpg"], kind=["cat", "dog"]))
        """,
    ),
    "mixing": (_PYTORCH,),
    "moving": (_PYTORCH, "import cv2; loader = torch.utils.data.DataLoader(dataset, 4)"),
    "python": (_LOADER, "checkpoint = {}"),
    "pytorch": (_PYTORCH, "tokenize = list"),
    "status": (_LOADER,),
    "views": (_LOADER,),
}

# These use what a block only defines, and are keyed by a name that it defines.
USES = {
    "Preset": """
        import albumentations

        _albumented = albumentations.Compose([albumentations.Resize(8, 8)])
        for _kind, _steps in (Preset, transform), (Albumented, _albumented), (TwoCrops, transform):
            _wrapper = _kind()
            _wrapper.transforms = _steps
            next(iter(stoker.torch.DataLoader(train, 4, transform=_wrapper, strict=True)))
        """,
    "output": """
        _batch = next(iter(stoker.torch.DataLoader(train, 4, transform=steps, output=output)))
        assert _batch["input_ids"] == ["a photo"] * 4
        """,
    "collate_fn": """
        _loader = stoker.torch.DataLoader(dataset, 4, collate_fn=collate_fn, strict=True)
        assert next(iter(_loader))[1].shape == (4, 1000)
        """,
    "create_loader": "next(iter(create_loader(dataset, (3, 16, 16), 4, use_prefetcher=False)))",
    "welcome": "assert stoker.__version__.encode() in welcome and descriptors == 0",
}


def preamble(page):
    return "\n".join(map(textwrap.dedent, [_EVERYWHERE, *_BEFORE.get(page, ())]))
