"""Says which systems thops runs on."""

import platform


def why_unsupported() -> str | None:
    system, machine = platform.system(), platform.machine()
    if system == "Linux":
        return None
    advice = {
        "Darwin": "It does not run on macOS or on Apple GPUs. A Linux container can run its CPU "
        "kernels.",
        "Windows": "On Windows, install it inside WSL 2, where its CUDA kernels can run too.",
    }.get(system, "")
    return (
        "thops supports Linux on x86-64 and 64-bit Arm, with or without NVIDIA GPUs, but this is "
        f"{system} on {machine}. {advice}"
    ).strip()
