"""Runs torch's OpInfo samples and error inputs on thops. Prints a JSON report.

It gets a process of its own, because importing torch.testing._internal changes global settings.
"""

import json
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db

import thops
from support import DTYPES

NAMES = ["mode", "median", "nanmedian", "kthvalue", "topk", "quantile", "nanquantile"]
NAMES += ["sum", "mean", "var", "std", "logsumexp", "min", "max", "argmin", "argmax"]


# torch's errors for calls that thops accepts on purpose; docs/porting.md lists them.
ACCEPTED = {"unsupported operation", "CUDA Tensors cannot have more than 25 dimensions"}


def run(function, sample):
    return function(sample.input, *sample.args, **sample.kwargs)


def compare(name, sample, actual, expected):
    if isinstance(expected, torch.Tensor):
        # torch's half sums round more often than ours do.
        loose = (
            {"rtol": 2e-2, "atol": 2e-2}
            if expected.element_size() == 2 and expected.is_floating_point()
            else {}
        )
        torch.testing.assert_close(actual, expected, equal_nan=True, **loose)
        return
    assert type(actual) is type(expected)
    assert (actual.indices.shape, actual.indices.dtype) == (expected.indices.shape, torch.int64)
    if sample.input.dim() == 0:
        assert actual.values == sample.input
        return
    position = 1 if name in ("kthvalue", "topk") else 0
    dim = sample.args[position] if len(sample.args) > position else sample.kwargs.get("dim", -1)
    indices = actual.indices
    if indices.dim() < sample.input.dim():
        indices = indices.unsqueeze(dim)
    torch.testing.assert_close(
        sample.input.gather(dim, indices).view(actual.values.shape), actual.values
    )
    if name == "topk":  # torch may leave them unsorted
        actual, expected = (part.values.sort(dim) for part in (actual, expected))
    torch.testing.assert_close(actual.values, expected.values, rtol=0, atol=0)


def error_of(function, sample):
    try:
        run(function, sample)
    except Exception as error:
        return type(error)
    return None


def main(device):
    warnings.simplefilter("ignore")
    report = {"samples": dict.fromkeys(NAMES, 0), "errors": 0, "failures": []}
    for info in op_db:
        if info.name not in NAMES or info.variant_test_name == "binary":
            continue
        ours, theirs = getattr(thops, info.name), getattr(torch, info.name)

        def on_cpu(value):
            return value.cpu() if isinstance(value, torch.Tensor) else value

        for dtype in (
            set(DTYPES) & set(info.supported_dtypes(device)) & set(info.supported_dtypes("cpu"))
        ):
            for sample in info.sample_inputs(device, dtype):
                report["samples"][info.name] += 1
                try:
                    # torch's CUDA mode breaks ties differently from its CPU mode.
                    reference = sample.transform(on_cpu)
                    actual = run(ours, sample)
                    actual = (
                        actual.cpu()
                        if torch.is_tensor(actual)
                        else type(actual)([*map(on_cpu, actual)])
                    )
                    compare(info.name, reference, actual, run(theirs, reference))
                except Exception as error:
                    report["failures"].append(f"{info.name} {sample.summary()}: {error!r}"[:500])
        for case in info.error_inputs(device) if info.error_inputs_func else []:
            report["errors"] += 1
            raised = error_of(ours, case.sample_input)
            if case.error_regex in ACCEPTED:
                is_right = raised is None
            else:
                is_right = raised is not None and issubclass(raised, case.error_type)
            if not is_right:
                report["failures"].append(f"{info.name}: {raised} instead of {case.error_regex}")
    print(json.dumps(report))


def with_gradient(function, sample):
    """Gradients summed over the elements, which does not depend on the choice among ties."""
    x = sample.input.detach().requires_grad_(sample.input.is_floating_point())
    result = function(x, *sample.args, **sample.kwargs)
    values = result if torch.is_tensor(result) else result.values
    total = torch.autograd.grad(values.sum(), x)[0].sum() if x.requires_grad else None
    return result, total


def accelerated(device):
    """torch's own functions with accelerate() on, against the same with it off."""
    warnings.simplefilter("ignore")
    report = {"samples": dict.fromkeys(NAMES[:7], 0), "errors": 0, "failures": []}
    for info in (info for info in op_db if info.name in report["samples"]):
        for dtype in info.supported_dtypes(device):
            for sample in info.sample_inputs(device, dtype):
                report["samples"][info.name] += 1
                # torch's CUDA mode breaks ties differently from its CPU mode.
                reference = sample.transform(lambda v: v.cpu() if torch.is_tensor(v) else v)
                expected, expected_total = with_gradient(info.op, reference)
                try:
                    with thops.accelerate():
                        actual, total = with_gradient(info.op, sample)
                    actual = (
                        actual.cpu()
                        if torch.is_tensor(actual)
                        else type(actual)([part.cpu() for part in actual])
                    )
                    compare(info.name, reference, actual, expected)
                    torch.testing.assert_close(total, expected_total, check_device=False)
                except Exception as error:
                    report["failures"].append(f"{info.name} {sample.summary()}: {error!r}"[:500])
        for case in info.error_inputs(device) if info.error_inputs_func else []:
            report["errors"] += 1
            with thops.accelerate():
                raised = error_of(info.op, case.sample_input)
            if raised is not error_of(info.op, case.sample_input):
                report["failures"].append(f"{info.name}: {raised} instead of {case.error_regex}")
    print(json.dumps(report))
