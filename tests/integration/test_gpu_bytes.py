"""On the stand-in, the kernels give the CPU's bytes for each operation, recipe and kind of file."""

import itertools

import pytest
from PIL import Image

import helpers
import stoker
from gpu_kernels import bench
from helpers import MEAN, STD
from stoker import ops, recipes

CROP = ops.RandomResizedCrop((45, 38))
FLIPS = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()]
NORMALIZE = ops.Normalize(MEAN, STD)
FILTERS = ["nearest", "bilinear", "bicubic"]

GEOMETRY = [
    *(
        [ops.RandomResizedCrop((45, 38), interpolation=each), *FLIPS]
        for each in [*FILTERS, "lanczos"]
    ),
    *([ops.Resize((3, 70), each)] for each in FILTERS),
    [ops.Resize(40, pillow=12), ops.CenterCrop(33)],
    [*FLIPS, ops.Resize(50), ops.RandomCrop(44), *FLIPS, ops.Resize((20, 44))],
    [ops.CenterCrop(1)],
    [CROP, ops.RandomCrop(60, pad_if_needed=True, fill=(1, 2, 3))],
    *(
        [CROP, *FLIPS, ops.Pad((50, 3, 0, 7), padding_mode=each)]
        for each in ["edge", "reflect", "symmetric"]
    ),
    [ops.Resize((40, 40)), ops.TenCrop(17), ops.RandomInvert()],
    [CROP, ops.RandomInvert(), ops.Views([[], [CROP, ops.RandomEqualize()], ops.RandomInvert()])],
]
PIXELS = [
    ops.ColorJitter(0.8, 0.8, 0.8, 0.5),
    ops.RandomPhotometricDistort(),
    ops.RandomChannelPermutation(),
    ops.RandomGrayscale(0.5),
    ops.Grayscale(1),
    ops.RandomInvert(),
    ops.RandomPosterize(3),
    ops.RandomSolarize(100),
    ops.RandomAdjustSharpness(2.3),
    ops.Compose([ops.ColorJitter(0, (0.3, 0.3)), ops.RandomAutocontrast(0.9)]),
    ops.RandomEqualize(0.9),
    ops.GaussianBlur((5, 9)),
    ops.GaussianBlur(101, (10, 20)),
    ops.PillowBlur((0, 6)),
    ops.RandomErasing(0.9, value=(1, 2, 3)),
    ops.RandomErasing(0.9, value="random"),
    ops.RandomOrder([*FLIPS, ops.PillowBlur(), ops.RandomAdjustSharpness(0.2), ops.RandomInvert()]),
]
WARPS = [
    *(ops.RandomAffine(40, (0.2, 0.2), (0.7, 1.3), 20, each, (9, 8, 7)) for each in FILTERS),
    *(ops.RandomAffine(0, (0.2, 0.2), (0.7, 1.3), None, each) for each in FILTERS),
    *(ops.RandomPerspective(0.6, 0.9, each) for each in FILTERS),
    ops.Compose([ops.RandomRotation(90, expand=True), ops.Resize((30, 30))]),
    *(ops.RandAugment(3, interpolation=each, fill=77) for each in FILTERS),
    *(ops.TrivialAugmentWide(interpolation=each) for each in FILTERS),
    ops.AutoAugment(),
    ops.timm.rand_augment_transform("rand-m9-n4-mstd0.5-inc1", {"translate_const": 20}),
    ops.timm.auto_augment_transform("3a", {}),
]
ERASING = ops.timm.RandomErasing(0.8, mode="pixel", max_count=3)
VALUES = [
    [ops.RandomErasing(0.9, value=(0.5, -1, 7e4))],
    [ops.timm.RandomErasing(0.8, mode="rand", max_count=2)],
    [ERASING, *FLIPS, ops.RandomCrop(30), ERASING, *FLIPS],
    [ERASING, ops.FiveCrop(25), *FLIPS, ERASING],
    [ops.MixUp(alpha=1, num_classes=5)],
    [ERASING, ops.CutMix(alpha=1, num_classes=5)],
    *(
        [ERASING, ops.timm.Mixup(1, 1, prob=0.8, mode=each, num_classes=5)]
        for each in ["batch", "pair", "elem"]
    ),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory, folder):
    """Every real photo and JPEG of the test data, or else made-up ones."""
    root = tmp_path_factory.mktemp("files")
    paths = sorted(folder.rglob("*.jpg"))
    if helpers.has_real_data():
        paths = [
            *helpers.real_data("photos").glob("*.JPEG"),
            *helpers.real_data("formats/jpeg").rglob("*.jp*g"),
        ]
    for index, path in enumerate(sorted(paths)):
        link = root / f"class{index % 5}" / f"{index:04}.jpg"
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(path)
    return root


def check_each(gpus, files, cases, count=24, **options):
    """The cases take turns through the files, so that between them they see them all."""
    with bench(gpus, files) as kernels:
        dataset = stoker.ImageFolder(files)
        places = itertools.cycle(range(len(dataset)))
        for seed, steps in enumerate(cases):
            part = dataset.subset(
                list(itertools.islice(places, max(count, -(-len(dataset) // len(cases)))))
            )
            result = kernels.check(part, steps, on_error="replace", seed=seed, **options)
            assert result.decoded > 0 and result.no_room == 0


def test_geometry(gpus, files):
    check_each(gpus, files, GEOMETRY)


@pytest.mark.parametrize("steps", [PIXELS, WARPS], ids=["pixels", "warps"])
def test_each_step_on_levels(gpus, files, steps):
    check_each(gpus, files, [[CROP, *FLIPS, step] for step in steps], dtype="uint8")


def test_each_step_on_values(gpus, files):
    check_each(gpus, files, [[CROP, NORMALIZE, *steps] for steps in VALUES], batch_size=7)


def test_steps_as_torchvision_runs_them_on_tensors(gpus, files):
    from torchvision.transforms import InterpolationMode as Mode
    from torchvision.transforms import v2

    from stoker.ops._translation import Pipeline

    def translated(*steps):
        pipeline = Pipeline()
        pipeline.translate(v2.Compose([v2.PILToTensor(), *steps]))
        pipeline.settle()
        return pipeline.steps

    crop = v2.RandomResizedCrop((45, 38))
    cases = [
        *(
            translated(v2.Resize((50, 41), each))
            for each in [Mode.NEAREST, Mode.NEAREST_EXACT, Mode.BICUBIC]
        ),
        translated(crop, v2.ColorJitter(0.8, 0.8, 0.8, 0.5), v2.RandomGrayscale(0.3)),
        translated(crop, v2.Grayscale(1), v2.ColorJitter(0.8, 0.8)),
        translated(crop, v2.RandAugment(6)),
        translated(crop, v2.RandAugment(6, interpolation=Mode.BILINEAR)),
        translated(crop, v2.RandomPerspective(p=1, fill=(200, 100, 50))),
    ]
    check_each(gpus, files, cases, dtype="uint8")


RECIPES = {
    "train": recipes.imagenet_train(),
    "eval": recipes.imagenet_eval(),
    "randaugment": recipes.imagenet_train(96, auto_augment="ra", random_erasing=0.25),
    "trivial": recipes.imagenet_train(96, auto_augment="ta_wide", random_erasing=0.1),
    "deit": recipes.deit(96, num_classes=5),
    "simclr": recipes.simclr(64),
    "dino": recipes.dino(64, local_size=32, local_views=4),
    "cifar": [ops.Resize((32, 32)), *recipes.cifar()],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_recipes_on_all_files(gpus, files, name):
    with bench(gpus, files, gpu_share=40) as kernels:
        dataset = stoker.ImageFolder(files)
        whole = kernels.check(dataset, RECIPES[name], on_error="replace")
        assert whole.decoded > 0.5 * len(dataset) and whole.percent == 100
        mixed = kernels.check(
            dataset.subset(range(50)), RECIPES[name], "auto", batch_size=10, on_error="replace"
        )
        assert (mixed.batches, mixed.percent) == (2, 40)


def test_types_layouts_and_colours(gpus, folder):
    cases = itertools.product(["float16", "bfloat16", "float32", "uint8"], ["NHWC", "NCHW"])
    colours = itertools.cycle(["rgb", "gray", "bgr"])
    rest = [ops.RandAugment(), ops.RandomErasing(value="random"), ops.MixUp(alpha=1, num_classes=3)]
    with bench(gpus, folder) as kernels:
        dataset = stoker.ImageFolder(folder).subset(range(16))
        for (dtype, layout), color in zip(cases, colours):
            for steps in [CROP], [CROP, *rest]:
                kernels.check(dataset, steps, dtype=dtype, layout=layout, color=color)
        kernels.check(dataset, [CROP], ragged=True)
        kernels.check(
            dataset, [CROP], batch_size=None, shuffle=False, batch_sampler=[[0], [*range(1, 16)]]
        )


def test_every_sampling_size_and_restart_interval(gpus, tmp_path):
    sizes = [(1, 1), (2, 7), (4, 17), (5, 3), (16, 16), (17, 33), (130, 71), (600, 9), (9, 900)]
    kinds = itertools.product(sizes, ["L", "4:4:4", "4:2:2", "4:2:0"], [0, 1, 5])
    for number, (size, kind, interval) in enumerate(kinds):
        image = helpers.picture(*size, number).convert("L" if kind == "L" else "RGB")
        options = {} if kind == "L" else {"subsampling": kind}
        options.update(quality=[3, 60, 100, 92, 75][number % 5], optimize=number % 2 == 0)
        helpers.save_jpeg(
            tmp_path / f"a/b/{number}.jpg", image, restart_marker_blocks=interval, **options
        )
    helpers.save_jpeg(tmp_path / "a/b/blank.jpg", Image.new("RGB", (700, 900), "teal"))
    with bench(gpus, tmp_path / "a") as kernels:
        dataset = stoker.ImageFolder(tmp_path / "a")
        for steps in [ops.CenterCrop(140)], [ops.RandomResizedCrop(24, (0.01, 1))]:
            assert kernels.check(dataset, steps, dtype="uint8").decoded == len(dataset)


def test_files_for_the_cpu_join_the_same_batch(gpus, tmp_path):
    root, image = tmp_path / "a" / "b", helpers.picture(400, 300)
    turned = Image.Exif()
    turned[0x112] = 6
    for number in range(4):
        helpers.save_jpeg(root / f"{number}.jpg", helpers.picture(70, 60, number))
    helpers.save_jpeg(root / "progressive.jpg", image, progressive=True)
    helpers.save_jpeg(root / "turned.jpg", image.resize((70, 60)), exif=turned)
    helpers.save_jpeg(root / "large.jpg", helpers.picture(1600, 1200), quality=98)
    assert (root / "large.jpg").stat().st_size > 1 << 20  # so that it is read in parts
    image.save(root / "other.png")
    steps = [CROP, ops.RandAugment(), NORMALIZE, ERASING, ops.MixUp(alpha=1, num_classes=1)]
    with bench(gpus) as kernels:
        dataset = stoker.ImageFolder(root.parent)

        def routes(**options):
            result = kernels.check(dataset, steps, **options)
            assert result.batches == 1
            return result.decoded, result.joined

        assert routes() == (0, 8)  # none has an index yet
        kernels.index(root.parent)
        assert routes() == (6, 2)
        assert routes(exif_orientation=True) == (5, 3)
        assert routes(decode="fast") == (5, 3)


def test_samples_without_room_are_made_by_the_cpu(gpus, folder):
    rounds = [
        step
        for side in (30, 31, 32, 33)
        for step in (ops.Resize((side, side)), ops.RandomInvert(1))
    ]
    with bench(gpus, folder, gpu_scratch="1M") as kernels:
        dataset = stoker.ImageFolder(folder)
        for steps in RECIPES["deit"], RECIPES["dino"], [CROP, NORMALIZE, *VALUES[3]]:
            result = kernels.check(dataset, steps, batch_size=50)
            assert result.decoded > 0 and result.no_room > 0
        assert kernels.check(dataset, rounds[:-2], batch_size=4).no_room == 0
        assert kernels.check(dataset, rounds, batch_size=4).no_room == 50  # too many launches


def test_a_step_that_would_hold_the_card_up_is_left_to_the_cpu(gpus, folder):
    heavy = [ops.Resize((600, 600)), ops.GaussianBlur(1001, 200), ops.CenterCrop(8)]
    with bench(gpus, folder) as kernels:
        assert kernels.check(stoker.ImageFolder(folder).subset([0]), heavy).no_room == 1
