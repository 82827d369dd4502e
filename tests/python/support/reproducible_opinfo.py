"""Runs torch's samples for all its operators in a reproducible block. Prints a JSON report.

On the CPU, results and gradients must be close to torch's own. On a GPU they must have the CPU's
bits. It gets a process of its own, because importing torch.testing._internal changes settings.
"""

import itertools
import json
import re
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import thops
from support import assert_same_numbers, to_device

# Their results are not numbers, or depend on where the tensors are.
SKIPPED = re.compile(r"(new_)?empty|resize|to$|to_|as_strided|jiterator|sparse")
RANDOM = ("rand", "normal", "uniform", "bernoulli", "multinomial", "exponential", "log_normal")
RANDOM += ("dropout", "scaled_dot_product_attention", "multi_head_attention")


def moved(value, device):
    if isinstance(value, torch.Tensor):
        value = value.detach()
        copy = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().clone())
        return to_device(
            copy.as_strided(value.shape, value.stride(), value.storage_offset()), device
        )
    return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def outcome(info, sample, device):
    """The results, and then the gradients."""
    given = (sample.input, sample.args, sample.kwargs)
    copies = pytree.tree_map(lambda each: moved(each, device), given)
    leaves = [
        copy.requires_grad_()
        for copy, x in zip(pytree.tree_leaves(copies), pytree.tree_leaves(given), strict=True)
        if isinstance(x, torch.Tensor) and x.requires_grad
    ]
    torch.manual_seed(0)
    results = pytree.tree_leaves(info.op(copies[0], *copies[1], **copies[2]))
    results = [each for each in results if isinstance(each, torch.Tensor)]
    followed = [each for each in results if each.requires_grad and not each.is_complex()]
    if followed and leaves:
        ramps = [torch.arange(y.numel(), device=y.device).view(y.shape) % 7 / 3 for y in followed]
        upstream = [ramp.to(y.dtype) for ramp, y in zip(ramps, followed, strict=True)]
        results += torch.autograd.grad(followed, leaves, upstream, materialize_grads=True)
    return [each.detach() for each in results]


def check(info, sample, device):
    try:
        usual = outcome(info, sample, "cpu")
        outcome(info, sample, device)
    except Exception:
        return False
    with thops.reproducible():
        ours = outcome(info, sample, "cpu")
        theirs = outcome(info, sample, device) if device != "cpu" else []
    if device != "cpu":
        for actual, expected in zip(theirs, ours, strict=True):
            parts = (
                torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
                for x in (actual, expected)
            )
            assert_same_numbers(*parts)
    elif any(word in info.name for word in RANDOM):
        assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in usual]
    else:
        for actual, expected in zip(ours, usual, strict=True):
            error = 5e-2 if expected.dtype.itemsize == 2 else 1e-3
            torch.testing.assert_close(actual, expected, rtol=error, atol=error, equal_nan=True)
    return True


def main(device, dtype, most_samples, share=0, shares=1):
    warnings.simplefilter("ignore")
    dtype = getattr(torch, dtype)
    report = {"passed": [], "refused": {}, "failures": {}}
    for info in op_db[int(share) :: int(shares)]:
        if SKIPPED.match(info.name) or not info.supports_dtype(dtype, "cpu"):
            continue
        is_followed = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        samples = list(itertools.islice(info.sample_inputs("cpu", dtype, is_followed), 200))
        try:
            step = -(len(samples) // -int(most_samples)) or 1
            if any([check(info, sample, device) for sample in samples[::-step]]):
                report["passed"].append(info.full_name)
        except thops.NotReproducibleError as error:
            report["refused"][info.full_name] = str(error).split(": ")[1].partition(" is not")[0]
        except Exception as error:
            report["failures"][info.full_name] = " ".join(str(error).split())[:250]
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
