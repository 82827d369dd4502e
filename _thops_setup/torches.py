"""Describes an installed torch without importing it."""

import runpy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

OLDEST_RELEASE = (2, 11)
# A program for `python -c`, which would also search the working folder.
PRINT_FOLDER = (
    "import importlib.util, os, sys; sys.path = list(filter(None, sys.path)); "
    "print(os.path.dirname(importlib.util.find_spec('torch').origin))"
)


@dataclass(frozen=True)
class Torch:
    folder: Path
    version: str
    cuda: str | None  # such as 13.0
    is_for_rocm: bool

    @classmethod
    def in_folder(cls, folder: Path) -> "Torch":
        if not (folder / "version.py").is_file():
            raise ValueError(f"{folder} is not the folder of torch's Python package")
        facts = runpy.run_path(str(folder / "version.py"))
        return cls(folder, facts["__version__"], facts.get("cuda"), bool(facts.get("hip")))

    @classmethod
    def importable(cls) -> "Torch | None":
        spec = find_spec("torch")
        return cls.in_folder(Path(spec.origin).parent) if spec and spec.origin else None

    @property
    def release(self) -> str:
        """The major and minor version, which is what a binding fits."""
        return ".".join(self.version.split(".")[:2])

    @property
    def cuda_major(self) -> str | None:
        return self.cuda and self.cuda.split(".")[0]

    def check_supported(self) -> None:
        if tuple(map(int, self.release.split("."))) < OLDEST_RELEASE:
            raise ValueError(
                f"thops needs torch 2.11 or newer, but {self.folder} is torch {self.version}"
            )

    @property
    def include_dir(self) -> Path:
        return self._folder_with("include", "ATen/ATen.h")

    @property
    def lib_dir(self) -> Path:
        # Through conda's links, the libraries would seek their dependencies in the wrong folder.
        return (self._folder_with("lib", "libtorch_cpu.so") / "libtorch_cpu.so").resolve().parent

    def _folder_with(self, name: str, file: str) -> Path:
        # conda keeps headers and libraries in the environment's prefix, not inside the package.
        for root in (self.folder, *self.folder.parents[3:4]):
            if (root / name / file).exists():
                return root / name
        raise ValueError(f"{self.folder} has no {name}/{file}")
