"""Races Stoker against other loaders on the same files and cores. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import signal
import statistics
import sys
import tempfile
from pathlib import Path

import contenders
import recipes
import referee
import workloads
from contenders import Contender, Job

CORES = len(os.sched_getaffinity(0))
PEERS = {peer.name: peer for peer in contenders.peers(CORES)}
USUAL_PEERS = ["textbook", "tuned"]


def at_least(least: int):
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def some_of(*choices: str):
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(filter(None, text.split(","))))
        if not set(chosen) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return chosen

    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("folder", type=Path, help="JPEGs, at any depth")
    add("--recipe", choices=recipes.RECIPES, default="train", help="default: train")
    add("--images", choices=workloads.IMAGES, default="photos", help="default: photos, as they are")
    add("--files", type=at_least(1), help="copies to make (default: by --images and the cores)")
    add("--batch-size", type=at_least(1), help="default: by --images")
    add("--rounds", type=at_least(1), default=5, help="new starts of each loader (default: 5)")
    add("--epochs", type=at_least(2), default=2, help="per round, the first included (default: 2)")
    add("--peers", type=some_of(*PEERS), default=USUAL_PEERS, help="default: textbook,tuned")
    add("--compilers", type=some_of("gcc", "clang"), default=["gcc"], help="gcc (default),clang")
    add(
        "--variant",
        action="append",
        default=[""],
        metavar="SETTINGS",
        help="also race Stoker with these Loader keywords and daemon flags, such as "
        "decode=fast,stokerd.simd=avx2; may be repeated",
    )
    add("--no-tuning", action="store_true", help="take each peer's first settings without trials")
    add("--tmpfs", type=Path, default=Path("/dev/shm"), help="for the copies (default: /dev/shm)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    add("--print-compilers", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    if not arguments.compilers and not arguments.peers:
        parser.error("there is nothing to race")
    return arguments


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def make_job(arguments: argparse.Namespace, scratch: Path) -> tuple[Job, int]:
    """Also returns the size of its files in bytes."""
    photos = workloads.find_photos(arguments.folder)
    if not photos:
        sys.exit(f"bench: there are no JPEGs in {arguments.folder}")
    images = workloads.IMAGES[arguments.images]
    files = arguments.files or images.files_per_core * CORES
    progress(f"Making {files:,} files in {scratch}")
    size = workloads.copy_into_classes(images.originals(photos, scratch), files, scratch / "data")
    batch_size = arguments.batch_size or images.batch_size
    return Job(str(scratch / "data"), files, arguments.recipe, batch_size), size


def fastest_settings(contender: Contender, job: Job) -> dict:
    def speed(settings: dict) -> float:
        with referee.enter(contender, settings, job) as runner:
            best = max(runner.epoch().images_per_second for _ in range(2))
        shown = {name: value for name, value in settings.items() if name != "environment"}
        progress(f"Trying {contender.name} with {shown}: {best:,.0f} images/s")
        return best

    candidates = contender.candidates
    return max(candidates, key=speed) if len(candidates) > 1 else candidates[0]


def race(field: list[Contender], job: Job, arguments: argparse.Namespace) -> dict[str, dict]:
    """For each contender its settings, and its `first` and `later` epochs."""
    results = {}
    for each in field:
        settings = each.candidates[0] if arguments.no_tuning else fastest_settings(each, job)
        results[each.name] = {"settings": settings, "first": [], "later": []}
    for number in range(arguments.rounds):
        turn = number % len(field)  # so that none always follows the same one
        with contextlib.ExitStack() as stack:
            runners = {
                each.name: stack.enter_context(
                    referee.enter(each, results[each.name]["settings"], job)
                )
                for each in field[turn:] + field[:turn]
            }
            for kind in ["first"] + ["later"] * (arguments.epochs - 1):
                epochs = {name: runner.epoch() for name, runner in runners.items()}
                for name, epoch in epochs.items():
                    results[name][kind].append(dataclasses.asdict(epoch))
                speeds = [f"{name} {epochs[name].images_per_second:,.0f}" for name in results]
                progress(f"Round {number + 1}, {kind} epoch: {', '.join(speeds)}")
    return results


def summarise(results: dict[str, dict], peers: list[str]) -> list[dict]:
    """A row per contender and kind of epoch. Every ratio is to a peer's later epochs."""

    def median(epochs: list[dict], what: str = "images_per_second") -> float:
        return statistics.median(epoch[what] for epoch in epochs)

    return [
        {
            "name": name,
            "epoch": kind,
            "dtype": epochs[0]["dtype"],
            "median": median(epochs),
            "least": min(epoch["images_per_second"] for epoch in epochs),
            "most": max(epoch["images_per_second"] for epoch in epochs),
            "cpu_us_per_image": median(epochs, "cpu_us_per_image"),
            "ratios": {peer: median(epochs) / median(results[peer]["later"]) for peer in peers},
        }
        for name, result in results.items()
        for kind, epochs in (("first", result["first"]), ("later", result["later"]))
    ]


def describe_machine() -> dict:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": CORES,
        "kernel": platform.release(),
        "versions": {
            name: importlib.metadata.version(name)
            for name in ("torch", "torchvision", "pillow", "albumentations")
        },
    }


def print_report(report: dict) -> None:
    machine, work, rows = report["machine"], report["workload"], report["summary"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    print(f"\n{machine['cpu']}, {machine['cores']} cores; {versions}")
    print(
        f"{work['recipe']} recipe, {work['images']}: {work['files']:,} files of "
        f"{work['bytes'] / work['files'] / 1000:,.0f} KB, batches of {work['batch_size']}, "
        f"{work['rounds']} rounds\n"
    )
    table = [["Loader", "Epoch", "Output", "Images/s", "Range", "CPU us/image", "Cores busy"]]
    table[0] += [f"x {peer}" for peer in rows[0]["ratios"]]
    for row in rows:
        cells = [row["name"], row["epoch"], row["dtype"], f"{row['median']:,.0f}"]
        cells += [f"{row['least']:,.0f}-{row['most']:,.0f}", f"{row['cpu_us_per_image']:,.0f}"]
        cells += [f"{row['median'] * row['cpu_us_per_image'] / 1e6:.2f}"]
        table.append(cells + [f"{ratio:.2f}" for ratio in row["ratios"].values()])
    widths = [max(map(len, column)) for column in zip(*table)]
    table.insert(1, ["-" * width for width in widths])
    aligners = [str.ljust] * 3 + [str.rjust] * (len(widths) - 3)
    for cells in table:
        print("|", " | ".join(align(*pair) for align, *pair in zip(aligners, cells, widths)), "|")


def main() -> None:
    arguments = parse_arguments()
    if arguments.print_compilers:
        print(*arguments.compilers)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copies are removed
    field = [PEERS[name] for name in arguments.peers] + [
        contenders.stoker_variant(compiler, variant)
        for compiler in arguments.compilers
        for variant in dict.fromkeys(arguments.variant)
    ]
    with tempfile.TemporaryDirectory(prefix="stoker-bench-", dir=arguments.tmpfs) as scratch:
        job, size = make_job(arguments, Path(scratch).resolve())
        results = race(field, job, arguments)
    report = {
        "machine": describe_machine(),
        "workload": {
            "recipe": job.recipe,
            "images": arguments.images,
            "files": job.files,
            "bytes": size,
            "batch_size": job.batch_size,
            "rounds": arguments.rounds,
        },
        "summary": summarise(results, arguments.peers),
        "results": results,
    }
    print_report(report)
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (referee.ContenderError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
