"""torch's reductions in a traced function. All of them must go along the same dims."""

from collections.abc import Callable
from typing import Any

from thops._tracing.record import refuse

Rule = Callable[..., Any]


def slice_rules(call: Rule, cast: Rule) -> dict[str, Rule]:
    """`call` adds a function of the language to the trace, and `cast` converts to a dtype."""

    def along(name: str, input: Any, dim: Any, *more: Any) -> Any:
        input.record.choose_dim(dim)
        return call(name, input, *more)

    def kept(result: Any, keepdim: bool) -> Any:
        return result if keepdim else call("squeeze", result)

    def cast_to(dtype: Any, value: Any) -> Any:
        return value if dtype is None else cast(value, dtype)

    def plain(name: str) -> Rule:
        return lambda input, dim=None, keepdim=False: kept(along(name, input, dim), keepdim)

    def total(name: str) -> Rule:
        return lambda input, dim=None, keepdim=False, *, dtype=None: kept(
            cast_to(dtype, along(name, cast_to(dtype, input), dim)), keepdim
        )

    def spread(name: str) -> Rule:
        def rule(
            input: Any,
            dim: Any = None,
            unbiased: Any = True,
            keepdim: bool = False,
            *,
            correction: Any = None,
        ) -> Any:
            if type(dim) is bool:  # torch's older form, var(input, unbiased)
                dim, unbiased = None, dim
            lost = int(bool(unbiased)) if correction is None else correction
            return kept(along(name, input, dim, lost), keepdim)

        return rule

    def normalising(name: str) -> Rule:
        def rule(input: Any, dim: Any, dtype: Any = None, *, _stacklevel: int = 0) -> Any:
            if dim is None:
                refuse(f"{name} got no dim, but needs one")
            return along(name, cast_to(dtype, input), dim)

        return rule

    def norm(
        input: Any,
        p: Any = 2,
        dim: Any = None,
        keepdim: bool = False,
        out: None = None,
        dtype: Any = None,
    ) -> Any:
        if p not in (1, 2, "fro") or out is not None:
            refuse("norm can be fused only with a p of 1 or 2, and without out")
        input = cast_to(dtype, input)
        if p == 1:
            return kept(along("sum", abs(input), dim), keepdim)
        squares = along("sum", input * input, dim)
        return kept(call("where", squares == 0, 0, squares.sqrt()), keepdim)

    return {
        **{name: plain(name) for name in ("amax", "amin", "logsumexp")},
        **{name: total(name) for name in ("sum", "mean")},
        **{name: spread(name) for name in ("var", "std")},
        **{name: normalising(name) for name in ("softmax", "log_softmax")},
        "norm": norm,
        "linalg_vector_norm": lambda x, ord=2, dim=None, keepdim=False, *, dtype=None: norm(
            x, ord, dim, keepdim, dtype=dtype
        ),
        "squeeze": lambda input, dim: along("squeeze", input, dim),
        "unsqueeze": lambda input, dim: along("unsqueeze", input, dim),
    }
