"""Describes what programs can call. At a release, run it to add the new names to the record:

PYTHONPATH=.:tests/python python -m support.interface
"""

import argparse
import dataclasses
import inspect
import json
import subprocess
from pathlib import Path

import torch

import thops
from support import output_of, run_python
from thops._command import _parser

RECORD = Path(__file__).resolve().parents[2] / "data" / "released_interface.json"


def schemas():
    """Private ones too, since exported programs hold them."""
    found = (each for each in torch._C._jit_get_all_schemas() if each.name.startswith("thops::"))
    return sorted(map(str, found))


def parameters_of(function):
    if inspect.isclass(function) and issubclass(function, Exception):
        return []
    """Each as its name, its kind and, if it has one, its default."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def python_names():
    """A function's parameters, or None for a field or a property."""
    found = {}
    for name in thops.__all__:
        value = getattr(thops, name)
        found[name] = parameters_of(value) if callable(value) else None
        if not inspect.isclass(value):
            continue
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else []
        found |= {f"{name}.{field.name}": None for field in fields}
        for member, held in vars(value).items():
            if not member.startswith("_") or member in ("__call__", "__enter__", "__exit__"):
                is_method = inspect.isfunction(held)
                found[f"{name}.{member}"] = parameters_of(held) if is_method else None
    return found


def flags():
    (commands,) = (a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction))
    found = [
        f"thops {command} {flag}"
        for command, parser in commands.choices.items()
        for flag in parser._option_string_actions
    ]
    usage = output_of(run_python("from thops._th_thc import main; main()", "--help"))
    options = [line.split()[0] for line in usage.splitlines() if line.startswith("  --")]
    return sorted([*found, *(f"th_thc {flag}" for flag in options)])


def symbols():
    """The C++ functions that libthops.so exports, with the types of their parameters."""
    command = ["nm", "--dynamic", "--defined-only", "--demangle", thops.library_path()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    names = (line.split(" ", 2)[2] for line in lines)
    return sorted(n for n in names if n.startswith("thops::") and not n.startswith("thops::ops::"))


if __name__ == "__main__":
    record = {"schemas": schemas(), "python": python_names(), "flags": flags(), "c++": symbols()}
    sections = []
    for section, entries in record.items():
        if isinstance(entries, dict):
            lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
            sections.append(f'"{section}": {{\n{lines}\n}}')
        else:
            sections.append(f'"{section}": {json.dumps(entries, indent=0)}')
    RECORD.write_text("{\n" + ",\n".join(sections) + "\n}\n")
