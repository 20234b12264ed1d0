"""RandAugment, TrivialAugmentWide, AutoAugment and AugMix.

The references are torchvision's own steps, with our draws in the place of torch's.
"""

import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import augmenting
import helpers
import stoker
from augmenting_geometry import Source, assert_outcomes_alike, odd_images, translated
from stoker import ops

images = pytest.fixture(odd_images, name="images")

NEAREST, BILINEAR, BICUBIC = map(v1.InterpolationMode, ("nearest", "bilinear", "bicubic"))
SIGNED = [
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Rotate",
    "Brightness",
    "Color",
    "Contrast",
    "Sharpness",
]
UNVARIED = ["Identity", "AutoContrast", "Equalize", "Invert"]


def names_of(step):
    if isinstance(step, v2.Transform):
        partial = not getattr(step, "all_ops", True)
        return list(step._PARTIAL_AUGMENTATION_SPACE if partial else step._AUGMENTATION_SPACE)
    trivial = isinstance(step, v1.TrivialAugmentWide)
    return list(step._augmentation_space(*[10, (9, 9)][: 1 if trivial else 2]))


def script(step, draws):
    """Makes our draws, and lists what torch's generators would have to give for the same."""
    kind, is_v2, given = type(step).__name__, isinstance(step, v2.Transform), []

    def sign(name):
        negative = draws.chance(0.5)
        return [int(negative != is_v2)] * (name in SIGNED)

    def change(bins=None):
        index = draws.below(len(names_of(step)))
        name = names_of(step)[index]
        chosen = [draws.below(bins)] if bins else []
        return [index, *chosen * (name not in UNVARIED), *sign(name)]

    if kind == "RandAugment":
        return [each for _ in range(step.num_ops) for each in change()]
    if kind == "TrivialAugmentWide":
        return change(step.num_magnitude_bins)
    if kind == "AugMix":
        given = [[draws.shares([step.alpha] * count)] for count in (2, step.mixture_width)]
        for _ in range(step.mixture_width):
            depth = step.chain_depth if step.chain_depth > 0 else draws.between(1, 3)
            given += [depth] * (step.chain_depth <= 0)
            given += [each for _ in range(depth) for each in change(step.severity)]
        return given
    index, chances, signs = draws.below(25), [], []
    for name, p, _ in step._get_policies(step.policy)[index]:
        chances.append(draws.uniform(0, 1))
        signs.append(int(not draws.chance(0.5)) if chances[-1] < p else 0)
        given += [chances[-1], *signs[-1:] * (chances[-1] < p and name in SIGNED)]
    return [index, *given] if is_v2 else [index, chances, signs]


@pytest.fixture
def replay(monkeypatch):
    def reference_for(step):
        def reference(image, draws):
            given = script(step, draws(0))
            with monkeypatch.context() as patch:
                for name in "rand", "randint", "_sample_dirichlet":
                    patch.setattr(torch, name, lambda *_, **__: torch.tensor(given.pop(0)))
                result = step(image)
            assert not given
            return result

        return reference

    return reference_for


@pytest.mark.parametrize("module", [v1, v2])
def test_policies_are_torchvisions(images, folder, photos, replay, module):
    steps = [
        module.RandAugment(),
        module.RandAugment(3, 12, interpolation=BICUBIC, fill=[9, 99, 199]),
        module.RandAugment(4, 6, 7, BILINEAR),
        module.TrivialAugmentWide(),
        module.TrivialAugmentWide(interpolation=BILINEAR, fill=128),
    ]
    sources = [images, augmenting.Images(folder), augmenting.Images(photos, 2)]
    for seed, step in enumerate(steps):
        for source in sources:
            source.assert_matches(translated(step), replay(step), seed=seed)


@pytest.mark.parametrize("policy", list(v1.AutoAugmentPolicy))
def test_every_pair_of_autoaugment_is_torchvisions(daemon, tmp_path, replay, policy):
    source = augmenting.Images(helpers.many_links(tmp_path, 250, (31, 24)))
    for seed, step in enumerate([v1.AutoAugment(policy), v2.AutoAugment(policy, BILINEAR, 50)]):
        source.assert_matches(translated(step), replay(step), seed=seed)


def test_grey_images_are_changed_as_by_torchvision(daemon, folder, replay):
    source, step = augmenting.Images(folder), v2.RandAugment(3, fill=60)
    source.originals = [Image.fromarray(each[..., 0]) for each in source.run([], color="gray")]
    source.assert_matches(translated(step), replay(step), color="gray")


@pytest.mark.parametrize("module", [v1, v2])
def test_what_works_on_tensors_is_close(daemon, folder, replay, module):
    source = augmenting.Images(folder, 25)
    for step in [
        module.AugMix(),
        module.AugMix(10, 2, 1, 0.4, all_ops=False, fill=90),
        module.TrivialAugmentWide(interpolation=BILINEAR),
    ]:
        errors = Source(source, replay(step)).errors(translated(v2.ToImage(), step), tensor=True)
        assert np.mean(errors > 1) < 1e-4
        assert np.mean(errors > 0) < (0.05 if module is v1 else 0.02)


@pytest.mark.parametrize(
    "step", [v2.RandAugment(1), v1.TrivialAugmentWide(3), v2.AutoAugment(v1.AutoAugmentPolicy.SVHN)]
)
def test_outcomes_are_as_likely_as_torchvisions(daemon, tmp_path, step):
    assert_outcomes_alike(tmp_path, step)


def test_augmix_moves_pixels_as_far_as_torchvisions(daemon, tmp_path):
    source = augmenting.Images(helpers.many_links(tmp_path, 300, (9, 8)))
    image = helpers.decode(source.dataset.path(0))
    augmenting.seed_libraries(0)
    made = source.run([ops.AugMix()]), [v2.AugMix()(image) for _ in range(300)]
    distances = np.abs(np.array(made, float) - np.asarray(image)).mean((2, 3, 4))
    assert scipy.stats.ks_2samp(*distances).pvalue > 1e-3


def test_plain_c_gives_the_same_bytes(images, start_daemon):
    steps = [ops.RandAugment(6, interpolation="bicubic"), ops.AugMix()]
    plain = images.run(steps, socket=start_daemon(simd="c").socket)
    assert all(map(np.array_equal, plain, images.run(steps)))


def test_altered_policies_do_not_translate():
    step = v2.AutoAugment()
    step._policies.pop()
    with pytest.raises(stoker.Error, match="pairs of changes of its own"):
        translated(step)
    step = v2.RandAugment()
    step._AUGMENTATION_SPACE = {}
    with pytest.raises(stoker.Error, match="changes of its own"):
        translated(step)


def test_bad_parameters_are_named(images):
    for step, cause in [
        (ops.RandAugment(-1), "num_ops must be"),
        (ops.RandAugment(magnitude=31), "magnitude must be between 0 and 30"),
        (ops.TrivialAugmentWide(1), "num_magnitude_bins must be"),
        (ops.AutoAugment("mnist"), "not a known Policy"),
        (ops.AugMix(severity=11), "severity must be"),
        (ops.AugMix(mixture_width=0), "the number of chains"),
        (ops.AugMix(chain_depth=1000), "the depth of a chain"),
        (ops.AugMix(alpha=0), "alpha must be"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            images.run([step])
