"""The ops that timm's named policies hold."""

from __future__ import annotations

# AutoAugment's: a sub-policy on each line, and for each op its name, probability and magnitude.
_V0 = """
    Equalize 0.8 1, ShearY 0.8 4
    Color 0.4 9, Equalize 0.6 3
    Color 0.4 1, Rotate 0.6 8
    Solarize 0.8 3, Equalize 0.4 7
    Solarize 0.4 2, Solarize 0.6 2
    Color 0.2 0, Equalize 0.8 8
    Equalize 0.4 8, SolarizeAdd 0.8 3
    ShearX 0.2 9, Rotate 0.6 8
    Color 0.6 1, Equalize 1 2
    Invert 0.4 9, Rotate 0.6 0
    Equalize 1 9, ShearY 0.6 3
    Color 0.4 7, Equalize 0.6 0
    Posterize 0.4 6, AutoContrast 0.4 7
    Solarize 0.6 8, Color 0.6 9
    Solarize 0.2 4, Rotate 0.8 9
    Rotate 1 7, TranslateYRel 0.8 9
    ShearX 0 0, Solarize 0.8 4
    ShearY 0.8 0, Color 0.6 4
    Color 1 0, Rotate 0.6 2
    Equalize 0.8 4, Equalize 0 8
    Equalize 1 4, AutoContrast 0.6 2
    ShearY 0.4 7, SolarizeAdd 0.6 7
    Posterize 0.8 2, Solarize 0.6 10
    Solarize 0.6 8, Equalize 0.6 1
    Color 0.8 6, Rotate 0.4 5
"""
_ORIGINAL = """
    PosterizeOriginal 0.4 8, Rotate 0.6 9
    Solarize 0.6 5, AutoContrast 0.6 5
    Equalize 0.8 8, Equalize 0.6 3
    PosterizeOriginal 0.6 7, PosterizeOriginal 0.6 6
    Equalize 0.4 7, Solarize 0.2 4
    Equalize 0.4 4, Rotate 0.8 8
    Solarize 0.6 3, Equalize 0.6 7
    PosterizeOriginal 0.8 5, Equalize 1 2
    Rotate 0.2 3, Solarize 0.6 8
    Equalize 0.6 8, PosterizeOriginal 0.4 6
    Rotate 0.8 8, Color 0.4 0
    Rotate 0.4 9, Equalize 0.6 2
    Equalize 0 7, Equalize 0.8 8
    Invert 0.6 4, Equalize 1 8
    Color 0.6 4, Contrast 1 8
    Rotate 0.8 8, Color 1 2
    Color 0.8 8, Solarize 0.8 7
    Sharpness 0.4 7, Invert 0.6 8
    ShearX 0.6 5, Equalize 1 9
    Color 0.4 0, Equalize 0.6 3
    Equalize 0.4 7, Solarize 0.2 4
    Solarize 0.6 5, AutoContrast 0.6 5
    Invert 0.6 4, Equalize 1 8
    Color 0.6 4, Contrast 1 8
    Equalize 0.8 8, Equalize 0.6 3
"""
AUTO_POLICIES = {
    "v0": _V0,
    "v0r": _V0.replace("Posterize", "PosterizeIncreasing"),
    "original": _ORIGINAL,
    "originalr": _ORIGINAL.replace("PosterizeOriginal", "PosterizeIncreasing"),
    "3a": "Solarize 1 5\nDesaturate 1 10\nGaussianBlurRand 1 10",
}

_SHIFTS = "ShearX ShearY TranslateXRel TranslateYRel"

# RandAugment's. Each {0} is "Increasing" or nothing, and a number after a colon is a weight.
RAND_OPS = (
    "AutoContrast Equalize Invert Rotate Posterize{0} Solarize{0} SolarizeAdd Color{0} "
    "Contrast{0} Brightness{0} Sharpness{0} " + _SHIFTS
)
NAMED_RAND_OPS = {
    "3a": "SolarizeIncreasing Desaturate GaussianBlur",
    "3aw": "SolarizeIncreasing:6 Desaturate:6 GaussianBlur:6 Rotate:3 ShearX:2 ShearY:2 "
    "PosterizeIncreasing:1 AutoContrast:1 ColorIncreasing:1 SharpnessIncreasing:1 "
    "ContrastIncreasing:1 BrightnessIncreasing:1 Equalize:1 Invert:1",
    "weights": "Rotate:3 ShearX:2 ShearY:2 TranslateXRel:1 TranslateYRel:1 ColorIncreasing:0.25 "
    "SharpnessIncreasing:0.25 AutoContrast:0.25 SolarizeIncreasing:0.05 SolarizeAdd:0.05 "
    "ContrastIncreasing:0.05 BrightnessIncreasing:0.05 Equalize:0.05 PosterizeIncreasing:0.05 "
    "Invert:0.05",
}

AUGMIX_OPS = (
    "AutoContrast ColorIncreasing ContrastIncreasing BrightnessIncreasing SharpnessIncreasing "
    "Equalize Rotate PosterizeIncreasing SolarizeIncreasing " + _SHIFTS
)
