"""What the tests of warps, borders and policies share."""

import collections
import functools

import numpy as np
import scipy.stats
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import augmenting
import helpers
import stoker
from draws import Draws
from stoker.ops._translation import Pipeline
from stoker.torch._transforms import translate

SIZES = [(1, 1), (1, 9), (7, 1), (2, 3), (33, 33), (64, 47), (45, 70), (300, 21)]


def odd_images(daemon, tmp_path):
    """A fixture's function: tiny and narrow images, among others."""
    for index, size in enumerate(SIZES):
        helpers.save_jpeg(tmp_path / "odd" / "class" / f"{index}.jpg", helpers.picture(*size))
    return augmenting.Images(tmp_path / "odd")


def translated(*steps):
    """Our steps for a library's, which take a Pillow image."""
    translation = translate(v2.Compose(steps), Pipeline())
    if translation.refusal:
        raise translation.refusal
    return translation.steps


def assert_translates(folder, *steps):
    """For steps that leave nothing to chance."""
    dataset = torchvision.datasets.ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]))
    with stoker.torch.DataLoader(dataset, 1, sampler=range(4), strict=True) as loader:
        for index, (ours, _) in enumerate(loader):
            assert torch.equal(ours[0], dataset[index][0])


class Source:
    """reference(image, draws) on some images, where it need not be met in every pixel."""

    def __init__(self, images, reference):
        self.images, self.reference = images, reference

    def errors(self, steps, tensor=False, seed=0):
        """The differences of all levels. With `tensor`, the reference takes and gives one."""
        errors = [np.zeros(1)]
        for position, ours in enumerate(self.images.run(steps, seed=seed)):
            image = self.images.originals[position]
            image = v2.functional.pil_to_tensor(image) if tensor else image
            theirs = self.reference(image, functools.partial(Draws, seed, 0, position))
            theirs = np.asarray(theirs.permute(1, 2, 0) if tensor else theirs)
            assert ours.shape == theirs.shape, position
            errors.append(np.abs(ours.astype(int) - theirs).ravel())
        return np.concatenate(errors)


def streams(count=1000):
    return [Draws(0, 0, position, 0) for position in range(count)]


def assert_alike(ours, theirs):
    """Each column of two tables of samples has one distribution."""
    for column, (a, b) in enumerate(zip(np.transpose(ours), np.transpose(theirs))):
        assert scipy.stats.ks_2samp(a, b, method="asymp").pvalue > 1e-3, column


def assert_placed_alike(step):
    """Ours and a library's `step` give a white image its size and place with the same chances."""
    white = np.full((400, 12, 17, 3), 255, np.uint8)
    dataset = stoker.Arrays(white, np.zeros(len(white), int))

    def measures(image):
        image = np.asarray(image)
        return *image.shape[:2], *np.argwhere(image[..., 0] == 255)[0]

    with stoker.Loader(
        dataset, translated(step), batch_size=100, dtype="uint8", ragged=True
    ) as loader:
        ours = [measures(image) for batch in loader for image in batch.images]
    augmenting.seed_libraries(0)
    assert_alike(ours, [measures(step(Image.fromarray(image))) for image in white])


def assert_outcomes_alike(root, step):
    """The same for a step that can make only so many images of one."""
    source = augmenting.Images(helpers.many_links(root, 1000, (9, 8)))
    image = helpers.decode(source.dataset.path(0))
    augmenting.seed_libraries(0)
    ours = collections.Counter(
        each.tobytes() for each in source.run(translated(step), batch_size=100)
    )
    theirs = collections.Counter(step(image).tobytes() for _ in range(1000))
    table = [[each[key] for key in ours | theirs] for each in (ours, theirs)]
    assert scipy.stats.chi2_contingency(table).pvalue > 1e-3
