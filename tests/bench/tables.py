"""Prints a run's results as Markdown."""

from __future__ import annotations

import results


def print_table(table: list[list[str]], texts: int) -> None:
    """The first `texts` columns are aligned to the left."""
    widths = [max(map(len, column)) for column in zip(*table)]
    aligners = [str.ljust] * texts + [str.rjust] * (len(widths) - texts)
    print()
    for cells in [table[0], ["-" * width for width in widths], *table[1:]]:
        print("|", " | ".join(align(*pair) for align, *pair in zip(aligners, cells, widths)), "|")


def row_cells(row: results.Row, peer: results.Row | None) -> dict[str, str]:
    cells = {
        "Loader": row.name + "*" * row.reencodes,
        "Output": row.dtype,
        "Images/s, first": f"{row.first:,.0f}",
        "Later": f"{row.later:,.0f}",
        "Range": f"{row.least:,.0f}-{row.most:,.0f}",
        "CPU us/image, first": f"{row.first_cpu_us:,.0f}",
        "CPU, later": f"{row.later_cpu_us:,.0f}",
        "Cores busy": f"{row.later * row.later_cpu_us / 1e6:.2f}",
        "Peak MB": f"{row.peak_bytes / 1e6:,.0f}",
        "Idle MB": f"{row.idle_bytes / 1e6:,.0f}",
        "First batch, ms": f"{row.first_batch_seconds * 1e3:,.0f}",
    }
    if peer:
        cells[f"x {peer.name}, first"] = f"{row.first / peer.later:.2f}"
        cells["x, later"] = f"{row.later / peer.later:.2f}"
    return cells


def print_workload(workload: dict) -> None:
    files, size, batch_size = (workload[key] for key in results.SHAPE)
    print(f"\n## {workload['title']}\n")
    print(f"{files:,} files of {size / files / 1000:,.1f} KB, in batches of {batch_size}")
    if ranked := results.rows(workload):
        cells = [row_cells(row, results.fastest_peer(ranked)) for row in ranked]
        print_table([list(cells[0]), *(list(row.values()) for row in cells)], texts=2)
    print()
    for name, result in workload["contenders"].items():
        if "lacks" in result:
            print(f"- {name} sat out: {result['lacks']}")
        elif "failed" in result:
            print(f"- {name} FAILED: {result['failed']}")
        elif made := result.get("conversion"):
            verb = "re-encoded (*)" if result["reencodes"] else "packed"
            megabytes = f"{made['bytes'] / 1e6:,.0f} MB"
            print(f"- {name} first {verb} the files into {megabytes}, in {made['seconds']:.1f} s")


def print_pixels(pixels: dict) -> None:
    print("\n## Distance from torchvision's pixels, in levels of 255")
    table = [["Loader", "Recipe", "Mean", "Most", "Equal"]]
    for name, far in pixels.items():
        if "failed" in far:
            table.append([name, f"FAILED: {far['failed']}", "", "", ""])
        else:
            figures = [f"{far['mean']:.3f}", f"{far['most']:.0f}", f"{far['equal']:.1%}"]
            table.append([name, far["recipe"], *figures])
    print_table(table, texts=2)


def print_run(run: dict) -> None:
    versions = {
        f"{package} {version}"
        for workload in run["workloads"].values()
        for result in workload["contenders"].values()
        for package, version in result.get("versions", {}).items()
    }
    machine = run["machine"]
    print(", ".join([machine["cpu"], f"{machine['cores']} cores", *sorted(versions)]))
    for workload in run["workloads"].values():
        print_workload(workload)
    if run["pixels"]:
        print_pixels(run["pixels"])
