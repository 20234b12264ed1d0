"""Albumentations in the tuned DataLoader. OpenCV decodes, on one thread as the manual advises."""

import albumentations
import cv2
from recipes import RECIPES

from loaders.dataloader import TUNED, batches


def read(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def view(steps):
    compose = albumentations.Compose(steps)
    return lambda image: compose(image=image)["image"]


def load(job, workers):
    cv2.setNumThreads(0)
    views = [view(steps) for steps in RECIPES[job.recipe].albumentations(albumentations)]
    return batches(job, read, views, num_workers=workers, **TUNED)
