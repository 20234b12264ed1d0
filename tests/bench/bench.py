"""Races Stoker against other loaders on the same files and cores. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import contextlib
import json
import platform
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import chart
import contenders
import pixels
import race
import results
import tables
import workloads
from contenders import BUILDS, CORES, STOKERS, Contender
from workloads import WORKLOADS

NAMES = [*(peer.name for peer in contenders.peers()), *STOKERS]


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


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, allow_abbrev=False)
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("folder", type=Path, nargs="?", help="JPEGs, at any depth")
    source("--draw", type=Path, nargs="+", metavar="JSON", help="join and show earlier runs")
    add = parser.add_argument
    add(
        "--workloads",
        type=some_of(*WORKLOADS),
        default=workloads.USUAL,
        help=f"of {', '.join(WORKLOADS)} (default: all but jitter)",
    )
    add(
        "--contenders",
        type=some_of(*NAMES),
        default=NAMES,
        help=f"of {', '.join(NAMES)} (default: all)",
    )
    add("--rounds", type=at_least(1), default=1, help="new starts of each loader (default: 1)")
    add("--epochs", type=at_least(2), default=2, help="per round, the first included (default: 2)")
    add("--scale", type=at_least(1), default=1, help="times the usual number of files (default: 1)")
    add("--files", type=at_least(1), help="exactly so many, rounded up to whole batches")
    add("--batch-size", type=at_least(1), help="default: by workload")
    add("--tune", action="store_true", help="first try each peer with several numbers of workers")
    add("--no-pixels", action="store_true", help="do not compare pixels with torchvision's")
    add("--compilers", type=some_of("gcc", "clang"), default=["gcc"], help="gcc (default),clang")
    add(
        "--variant",
        action="append",
        default=[],
        metavar="SETTINGS",
        help="also race Stoker with these Loader keywords and daemon flags, such as "
        "decode=fast,stokerd.simd=avx2; may be repeated",
    )
    add(
        "--patience",
        type=at_least(1),
        default=120,
        metavar="SECONDS",
        help="for a start or an epoch (default: 120)",
    )
    add("--tmpfs", type=Path, default=Path("/dev/shm"), help="for the copies (default: /dev/shm)")
    add("--json", type=Path, metavar="FILE", help="default: build/bench.json, or none with --draw")
    add(
        "--chart",
        type=Path,
        default=BUILDS / "bench.svg",
        metavar="FILE",
        help="default: build/bench.svg",
    )
    add("--print-needs", action="store_true", help=argparse.SUPPRESS)
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.folder:
        arguments.json = arguments.json or BUILDS / "bench.json"
    outputs = [path.parent for path in (arguments.json, arguments.chart) if path]
    for folder in filter(None, [arguments.folder, arguments.tmpfs, *outputs]):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    if not choose_field(arguments):
        parser.error("there is nothing to race")
    return arguments


def choose_field(arguments: argparse.Namespace, trainers: int = 1) -> list[Contender]:
    variants = [STOKERS[name] for name in arguments.contenders if name in STOKERS]
    return [peer for peer in contenders.peers(trainers) if peer.name in arguments.contenders] + [
        contenders.stoker_variant(compiler, variant)
        for compiler in arguments.compilers
        for variant in dict.fromkeys(variants + arguments.variant)
    ]


def needs(arguments: argparse.Namespace) -> list[str]:
    """The compilers and environments that .ci/bench.sh has to provide."""
    field = [] if arguments.draw else choose_field(arguments)
    compilers = arguments.compilers if any(each.is_stoker for each in field) else []
    return compilers + sorted({each.environment for each in field} - {""})


def describe_machine() -> dict:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = model[1] if model else platform.machine()
    return {"cpu": cpu, "cores": CORES, "kernel": platform.release()}


@contextlib.contextmanager
def scratch_folder(arguments: argparse.Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stoker-bench-", dir=arguments.tmpfs) as scratch:
        yield Path(scratch).resolve()


def run_workload(name: str, photos: list[Path], arguments: argparse.Namespace) -> dict:
    workload = WORKLOADS[name]
    files = arguments.files or workload.files_per_core * CORES * arguments.scale
    batch_size = arguments.batch_size or workload.batch_size
    rules = race.Rules(arguments.rounds, arguments.epochs, arguments.tune, arguments.patience)
    race.progress(f"==> {workload.title}")
    with scratch_folder(arguments) as scratch:
        job, size = race.make_job(workload, photos, files, batch_size, scratch)
        raced = race.race(choose_field(arguments, workload.trainers), name, job, rules)
    shape = {"files": job.files, "bytes": size, "batch_size": batch_size}
    return {"title": workload.title, **shape, "contenders": raced}


def save(run: dict, arguments: argparse.Namespace) -> None:
    if arguments.json:
        arguments.json.write_text(json.dumps(run, indent=1) + "\n")
    arguments.chart.write_text(chart.draw(run))


def run_all(arguments: argparse.Namespace) -> dict:
    if not (photos := workloads.find_photos(arguments.folder)):
        sys.exit(f"bench: there are no JPEGs in {arguments.folder}")
    run = {"machine": describe_machine(), "workloads": {}, "pixels": {}}
    for name in arguments.workloads:
        run["workloads"][name] = run_workload(name, photos, arguments)
        save(run, arguments)  # so that an interrupted run leaves what it finished
    if not arguments.no_pixels:
        race.progress("==> Pixels")
        with scratch_folder(arguments) as scratch:
            run["pixels"] = pixels.compare(
                choose_field(arguments), photos, scratch, arguments.patience
            )
    return run


def main() -> None:
    arguments = parse_arguments()
    if arguments.print_needs:
        print(*needs(arguments))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copies are removed
    run = results.join(arguments.draw) if arguments.draw else run_all(arguments)
    save(run, arguments)
    tables.print_run(run)
    race.progress(
        f"\nWrote {' and '.join(map(str, filter(None, [arguments.json, arguments.chart])))}"
    )
    for workload in run["workloads"].values():
        if any(each["stoker"] and "failed" in each for each in workload["contenders"].values()):
            sys.exit(f"bench: Stoker failed on {workload['title']}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
