"""Readies a copy of the repository for building the packages that go to PyPI.

usage: prepare_release.py https://github.com/OWNER/NAME COMMIT

It makes the README's links absolute, since PyPI has none of the files that they point to. It also
writes LICENSE-THIRD-PARTY, with the licences of the crates that the extension is built from.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
RELATIVE_LINK = re.compile(r"(!?)(\[[^\]]*\])\((?![a-z]+:)([^)\s]+)\)")
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def with_absolute_links(readme: str, repository: str, commit: str) -> str:
    def absolute(link: re.Match[str]) -> str:
        mark, text, path = link.groups()
        path = f"README.md{path}" if path.startswith("#") else path
        return f"{mark}{text}({repository}/{'raw' if mark else 'blob'}/{commit}/{path})"

    return RELATIVE_LINK.sub(absolute, readme)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, encoding="utf-8")


def dependencies() -> list[dict[str, Any]]:
    """The crates of others that the extension links, on any platform."""
    options = ["--edges=normal,no-proc-macro", "--target=all", "--prefix=none"]
    tree = cargo("tree", "--package=stumpwise-py", *options)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [
        crate
        for crate in crates
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def licences(crates: list[dict[str, Any]]) -> str:
    """A line for each crate, and then each distinct text under the files that hold it."""
    lines, files_by_text = [], defaultdict(list)
    for crate in crates:
        name, folder = f"{crate['name']} {crate['version']}", Path(crate["manifest_path"]).parent
        credits = [crate["license"], *crate["authors"], crate["repository"]]
        lines.append(f"{name}: {', '.join(filter(None, credits))}")
        # Subfolders have the licences of the C libraries that a crate bundles.
        for path in sorted(folder.rglob("*")):
            if path.is_file() and LICENCE_FILE.match(path.name):
                text = path.read_text(encoding="utf-8", errors="replace").strip()
                files_by_text[text].append(f"{name}: {path.relative_to(folder).as_posix()}")
    sections = ["The compiled part of stumpwise is built from these crates.\n\n" + "\n".join(lines)]
    sections += ["\n".join(files) + f"\n\n{text}" for text, files in files_by_text.items()]
    return f"\n\n{'=' * 80}\n".join(sections) + "\n"


def main(repository: str, commit: str) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (ROOT / "README.md").write_bytes(with_absolute_links(readme, repository, commit).encode())
    (ROOT / "LICENSE-THIRD-PARTY").write_bytes(licences(dependencies()).encode())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
