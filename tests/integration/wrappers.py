"""Wrappers as people write them, and what must be read from their code.

This needs only the standard library, so `python wrappers.py PATH/_bytecode.py` checks any Python.
"""

import contextlib
import importlib.util
import sys
import types

LIBRARY = types.ModuleType("library")
LIBRARY.array = "array"
GLOBAL = "global"
SEEN = []


class Wrapper:
    """Its steps are names, which would raise if they were called."""

    inherited = "inherited"

    def __init__(self):
        self.t, self.u, self.ts, self.n = "t", "u", ["a", "b"], 2
        self.by_name = {"train": "train"}

    @property
    def computed(self):
        raise AssertionError("a property was run")

    def direct(self, image):
        """A docstring changes nothing."""
        return self.t(image)

    def by_variable(self, image):
        image = self.t(image)
        return image

    def by_loop(self, image):
        for step in self.ts:
            image = step(image)
        return image

    def albumentations(self, image):
        return self.t(image=LIBRARY.array(image))["image"]

    def albumentations_in_steps(self, image):
        array = LIBRARY.array(image)
        result = self.t(image=array)
        return result["image"]

    def two(self, image):
        return [self.t(image), self.t(image)]

    def two_named(self, image):
        q, k = self.t(image), self.u(image)
        return q, k

    def each(self, image):
        return [step(image) for step in self.ts]

    def several(self, image):
        return [self.t(image) for _ in range(self.n)]

    def multi_crop(self, image):
        crops = []
        crops.append(self.t(image))
        for _ in range(self.n):
            crops.append(self.u(image))
        return crops

    def with_target(self, image, target):
        return self.t(image, target)

    def drops(self, image):
        self.u(image)
        return self.t(image)

    def counts(self, image):
        self.n += 1
        return self.t(image)

    def records(self, image):
        SEEN.append(image)
        return self.t(image)

    def tries(self, image):
        try:
            return self.t(image)
        except OSError:
            return image

    def suppresses(self, image):
        with contextlib.suppress(OSError):
            return self.t(image)

    def yields(self, image):
        yield self.t(image)

    async def waits(self, image):
        return self.t(image)

    def never_ends(self, image):
        for _ in range(10**12):
            image = self.t(image)
        return image


def cases():
    """Each function, and its steps: a list, a list or a tuple of lists, or None."""
    w, held = Wrapper(), "held"
    return [
        (w.direct, ["t"]),
        (w.by_variable, ["t"]),
        (w.by_loop, ["a", "b"]),
        (w.albumentations, ["array", "image=t"]),
        (w.albumentations_in_steps, ["array", "image=t"]),
        (w.two, [["t"], ["t"]]),
        (w.two_named, (["t"], ["u"])),
        (w.each, [["a"], ["b"]]),
        (w.several, [["t"], ["t"]]),
        (w.multi_crop, [["t"], ["u"], ["u"]]),
        (lambda x: GLOBAL(held(x)), ["held", "global"]),
        (lambda x, step="default": step(x), ["default"]),
        (lambda x: w.inherited(w.ts[1](w.by_name["train"](x))), ["train", "b", "inherited"]),
        (lambda x: held(image=LIBRARY.array(x))["image"], ["array", "image=held"]),
        (lambda x: held(x.convert("RGB")), ["to_rgb", "held"]),
        (lambda x: held(*GLOBAL(x)), ["global", "*held"]),
        (lambda x, y: w.t(x, y) if w.n else (x, y), None),
        (w.with_target, ["t"]),
        (lambda x, y: held(y, x), None),
        (lambda x, y: (held(x), y), None),
        (lambda x, y: [held(x, y)], None),
        (lambda x: held(*GLOBAL(x), **w.by_name), None),
        *((each, None) for each in (w.drops, w.counts, w.records, w.tries, w.suppresses)),
        *((each, None) for each in (w.yields, w.waits, w.never_ends, print, Wrapper)),
        (lambda x: x, None),
        (lambda x: [], None),
        (lambda x, y: held(x), None),
        (lambda *x: held(x[0]), None),
        (lambda x: held(x, 2), None),
        (lambda x: held(x) * 2, None),
        (lambda x: held(x)[0], None),
        (lambda x: held(x).float(), None),
        (lambda x: held(x.convert("L")), None),
        (lambda x: held(x) if w.n else x, None),
        (lambda x: held(image=x), None),
        (lambda x: held(image=x)["mask"], None),
        (lambda x: held(mask=x)["image"], None),
        (lambda x: w.computed(held(x)), None),
        (lambda x: w.absent(held(x)), None),
        (lambda x: [held(x), 1], None),
        (lambda x: [[held(x)], held(x)], None),
        (lambda x: (step(x) for step in w.ts), None),
        (lambda x: [step(x) for step in w.ts if step], None),
    ]


def check(bytecode):
    def name(step):
        if isinstance(step, bytecode.Unpacking):
            return f"*{step.step}"
        by_keyword = isinstance(step, bytecode.ByKeyword)
        return f"image={step.step}" if by_keyword else getattr(step, "__name__", step)

    def describe(result):
        if isinstance(result, bytecode.Image):
            return [name(each.step) for each in result.history()]
        return None if result is None else type(result)(map(describe, result))

    for number, (function, expected) in enumerate(cases()):
        assert describe(bytecode.read(function)) == expected, (number, function)
    assert not SEEN


if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("bytecode", sys.argv[1])
    sys.modules["bytecode"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["bytecode"])
    check(sys.modules["bytecode"])
