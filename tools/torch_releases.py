"""Lists and downloads the releases of torch that thops supports, to compile against."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from _thops_setup.torches import OLDEST_RELEASE, Torch

# Kept outside the checkout, so that a machine downloads each once.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "thops", "torch")
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def supported_releases() -> list[str]:
    """From the oldest, such as 2.11, to the newest that the package index has for this Python."""
    printed = subprocess.check_output([*PIP, "index", "versions", "torch"], text=True)
    found = {(int(a), int(b)) for a, b in re.findall(r"\b(\d+)\.(\d+)\.\d+", printed)}
    return [
        f"{major}.{minor}" for major, minor in sorted(found) if (major, minor) >= OLDEST_RELEASE
    ]


def download(release: str) -> Torch:
    """Its headers and libraries. Without its dependencies, it cannot be imported."""
    folder = CACHE / platform.machine() / f"torch-{release}"
    if not folder.exists():
        print("Downloading torch", release, file=sys.stderr, flush=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as drafts:
            options = ["--quiet", "--no-deps", "--no-compile", "--target", f"{drafts}/torch"]
            subprocess.run([*PIP, "install", *options, f"torch=={release}.*"], check=True)
            Path(drafts, "torch").rename(folder)
    return Torch.in_folder(folder / "torch")
