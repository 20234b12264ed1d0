"""tidy.py BUILD JOBS NODES runs clang-tidy on each C file that a Meson build compiles.

Unlike run-clang-tidy, it checks a file once even if several targets compile it. NODES is how
many states the analyser explores in each function.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    entries: dict[Path, object] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = (build / entry["file"]).resolve()
        if path.suffix == ".c" and build not in path.parents:
            entries.setdefault(path, entry)
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(entries.values())))

    analyser = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={sys.argv[3]}"]
    extra = [f"--extra-arg={word}" for word in analyser]

    def passes(path: Path) -> bool:
        command = ["clang-tidy", "--quiet", *extra, "-p", str(database), str(path)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        clean = sum(pool.map(passes, entries))
    print(f"clang-tidy: {clean} of {len(entries)} files are clean")
    return 0 if entries and clean == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
