"""wheel_licenses.py TOOLCHAIN FOLDER adds the bundled libraries' licences to an unpacked wheel.

It takes them from the conda packages that the libraries came from, and fails if one has none.
"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

# libjpeg-turbo's licence refers to this file, and asks for this sentence.
IJG_LICENSE = "share/doc/libjpeg-turbo/README.ijg"
IJG_CREDIT = "This software is based in part on the work of the Independent JPEG Group."


def package_of(library: Path, toolchain: Path) -> Any:
    original = "lib/" + re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)  # auditwheel's suffix
    for path in (toolchain / "conda-meta").glob("*.json"):
        package = json.loads(path.read_text())
        if original in package["files"]:
            return package
    sys.exit(f"{library.name} was bundled, but does not come from {toolchain}")


def main() -> None:
    toolchain, wheel = map(Path, sys.argv[1:])
    (metadata,) = wheel.glob("*.dist-info")
    lines = ["stoker.libs holds these libraries. Their licences are in the folders beside this.\n"]
    for library in sorted((wheel / "stoker.libs").iterdir()):
        package = package_of(library, toolchain)
        name = package["name"]
        texts = Path(package["extracted_package_dir"]) / "info" / "licenses"
        if not texts.is_dir():
            sys.exit(f"{name} has no licence in {texts}; remove {toolchain} and try again")
        shutil.copytree(texts, metadata / "licenses" / name, dirs_exist_ok=True)
        lines.append(f"{library.name}: {name} {package['version']}, {package['license']}")
        if name == "libjpeg-turbo":
            shutil.copy(toolchain / IJG_LICENSE, metadata / "licenses" / name)
            lines.append("    " + IJG_CREDIT)
    (metadata / "licenses" / "BUNDLED").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
