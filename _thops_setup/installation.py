"""An installed thops: one library of kernels, and a binding for each torch release.

A binding is a folder with lib/libthops.so and bin/th_thc. The package's own folder is the binding
for the torch of its build. cmake/thopsConfig.cmake.in looks for the others as this file does.
"""

import configparser
import json
import os
import shlex
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from _thops_setup.torches import Torch

LIBRARY = Path("lib", "libthops.so")
SWEEP = Path("bin", "th_thc")


@dataclass(frozen=True)
class Installation:
    package: Path
    torch_release: str
    cuda_major: str | None
    sources_digest: str

    @classmethod
    def in_folder(cls, package: Path) -> "Installation":
        record = configparser.ConfigParser()
        record.read(package / "lib" / "thops_build.ini")
        if not record.has_option("build", "sources"):
            raise ValueError(f"{package} has not been built. {how_to_reinstall(package)}")
        build = record["build"]
        return cls(package, build["torch"], build["cuda"] or None, build["sources"])

    def check_fits(self, torch: Torch) -> None:
        """Raises for what no binding can mend."""
        torch.check_supported()
        if self.cuda_major and torch.cuda_major and self.cuda_major != torch.cuda_major:
            raise ValueError(
                f"thops was built for CUDA {self.cuda_major}, but torch {torch.version} is for "
                f"CUDA {torch.cuda}. Install the thops wheel marked cu{torch.cuda_major}, or build "
                f"it again. {how_to_reinstall(self.package)}"
            )

    def folder_beside_package(self, release: str) -> Path:
        # Inside the package, a file that pip does not know would outlive `pip uninstall`, and leave
        # an empty thops to import. The digest keeps an upgrade from finding an old binding.
        return Path(f"{self.package}.bindings", self.sources_digest, f"torch-{release}")

    def folder_in_cache(self, release: str) -> Path:
        """For users who may not write beside the package."""
        cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
        if not cache.is_absolute():
            cache = Path(os.path.expanduser("~/.cache"))
        return cache / "thops" / "bindings" / self.folder_beside_package(release).relative_to("/")

    def binding_for(self, release: str) -> Path | None:
        folders = [self.folder_in_cache(release), self.folder_beside_package(release)]
        if release == self.torch_release:
            folders.append(self.package)
        # Unlike Path.exists, this does not raise for a home folder that may not be read.
        return next((folder for folder in folders if os.path.exists(folder / LIBRARY)), None)


def is_checkout(package: Path) -> bool:
    return (package.parent / "Makefile").exists() and (package.parent / "csrc").exists()


def how_to_build_binding(package: Path) -> str:
    if is_checkout(package):
        return how_to_reinstall(package)
    return "This makes one in a few minutes, and needs only a C++ compiler:\n    thops build"


def how_to_reinstall(package: Path) -> str:
    if is_checkout(package):
        return f"Run:\n    make -C {shlex.quote(str(package.parent))} build"
    installer, origin = "", {}
    for distribution in metadata.distributions(name="thops", path=[str(package.parent)]):
        installer = distribution.read_text("INSTALLER") or ""
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    source = "<the thops source folder, sdist or git URL>"
    if "url" in origin and not origin["url"].endswith(".whl"):
        source = shlex.quote(("git+" if "vcs_info" in origin else "") + origin["url"])
    # The environments that uv makes have no pip.
    if installer.strip() == "uv":
        return f"Run:\n    uv pip install --reinstall --no-deps --no-cache {source}"
    return f"Run:\n    python -m pip install --force-reinstall --no-deps --no-cache-dir {source}"
