"""The release's scripts. Nothing here reaches a registry: cargo is a stand-in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.prepare_release import licences, with_absolute_links

ROOT = Path(__file__).parent.parent
CRATES = sorted({path.name for path in ROOT.glob("crates/*")} - {"stumpwise-py"})

# It takes five crates, and one more after each sleep. A crate that it has is an error.
CARGO = f"""#!{sys.executable} -S
import os, sys

published = open("PUBLISHED").read().split()
if sys.argv[1] == "info":
    sys.exit(sys.argv[-1].split("@")[0] not in published)
for crate in sys.argv[4::2]:
    if crate in published or crate == os.environ["BROKEN"]:
        sys.exit("error: failed to publish")
    if len(published) >= 5 + len(open("SLEPT").readlines()):
        sys.exit("the remote server responded with an error (status 429 Too Many Requests)")
    published.append(crate)
    print(crate, file=open("PUBLISHED", "a"), flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="the script is written for bash")
def test_publishing_waits_for_the_rate_limit_and_resumes_after_a_failure(tmp_path):
    published, slept = tmp_path / "published", tmp_path / "slept"
    published.touch()
    slept.touch()
    cargo = CARGO.replace("PUBLISHED", str(published)).replace("SLEPT", str(slept))
    for name, text in {"cargo": cargo, "sleep": f"#!/bin/sh\necho $1 >>'{slept}'\n"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def publish(broken=""):
        # With only the system's folders on the path, and no token, nothing real can be published.
        environment = {"PATH": f"{tmp_path}:{os.defpath}", "BROKEN": broken}
        return subprocess.run([ROOT / "scripts/publish-crates"], env=environment).returncode

    assert publish(broken=CRATES[2]) == 1
    assert (published.read_text().split(), slept.read_text()) == (CRATES[:2], "")
    for _ in range(2):
        assert publish() == 0
        assert published.read_text().split() == CRATES
        assert slept.read_text().split() == ["610"] * (len(CRATES) - 5)


def test_every_link_of_the_readme_leads_to_a_file_of_the_repository():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    links = re.findall(r"\]\((.*?)\)", with_absolute_links(readme, "https://host/name", "v1"))
    assert len(links) > 20
    for link in links:
        view = "raw" if link.endswith(".png") else "blob"
        assert link.startswith(start := f"https://host/name/{view}/v1/")
        assert (ROOT / link.removeprefix(start).partition("#")[0]).is_file()


def test_licences_are_found_in_subfolders_and_printed_once(tmp_path):
    files = {
        "a/LICENSE-MIT": "same",
        "b/COPYING": "same",
        "b/c/NOTICE.txt": "bundled",
        "b/x": "code",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    fields = {"version": "1.0", "license": "MIT", "authors": [], "repository": None}
    text = licences(
        [fields | {"name": n, "manifest_path": tmp_path / n / "Cargo.toml"} for n in "ab"]
    )
    assert "a 1.0: LICENSE-MIT\nb 1.0: COPYING\n\nsame\n" in text
    assert "b 1.0: c/NOTICE.txt\n\nbundled\n" in text and "code" not in text
