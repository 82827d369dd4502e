"""What a trace has found: the program's statements, and the questions that it could not answer.

A stand-in cannot raise an error when its type is tested, since torch tests it on the way to every
operator. So each test is noted, and forgiven if the instruction that made it records an operation.
"""

import dis
import inspect
import operator
from collections.abc import Iterator
from itertools import islice, pairwise
from types import CodeType, FrameType
from typing import Any, NoReturn

_LIBRARIES = {"abc", "inspect", "numpy", "torch"}
TYPE_TEST = "tests the type of an argument, but is traced once for tensors and numbers"


def refuse(what: str) -> NoReturn:
    raise TypeError(f"thops::fuse(): {what}")


def _callers() -> Iterator[tuple[str, FrameType]]:
    """From the innermost, each with its package."""
    frame = inspect.currentframe()
    while frame is not None:
        yield str(frame.f_globals.get("__name__")).partition(".")[0], frame
        frame = frame.f_back


def _users_frame() -> FrameType | None:
    own = (
        frame for package, frame in _callers() if package != "thops" and package not in _LIBRARIES
    )
    return next(own, None)


def _calls_type(code: CodeType) -> bool:
    """Unlike isinstance, type() asks the object nothing."""
    return "type" in code.co_names and any(
        (first.opname, first.argval) == ("LOAD_GLOBAL", "type") and "LOAD_FAST" in second.opname
        for first, second in pairwise(dis.get_instructions(code))
    )


class Record:
    def __init__(self, function: object) -> None:
        self.statements: list[str] = []
        # What its reductions go along: dims, of which none means all, or a parameter's name
        self.dim: tuple[int, ...] | str | None = None
        # What the function asked, by something that stands for the question
        self.questions: dict[object, str] = {}
        self._codes = {function.__code__} if inspect.isfunction(function) else set()
        self._caller = _users_frame()

    def add(self, expression: str) -> str:
        """Returns the name of its value."""
        if (frame := _users_frame()) is not None and frame is not self._caller:
            self.questions.pop((frame, frame.f_lasti), None)
            self._codes.add(frame.f_code)
        name = f"_{len(self.statements)}"
        self.statements.append(f"{name} = {expression};")
        return name

    def choose_dim(self, dim: Any) -> None:
        chosen: tuple[int, ...] | str
        if hasattr(type(dim), "read"):
            if not dim.memory.is_argument:
                refuse("the function computes a dim, but must take it as an argument or fix it")
            chosen = dim.read()
        else:
            dims = dim if isinstance(dim, (tuple, list)) else () if dim is None else (dim,)
            chosen = tuple(sorted(map(operator.index, dims)))
        if self.dim not in (None, chosen):
            refuse(
                f"the function reduces along {self.dim or 'all dims'} and along "
                f"{chosen or 'all dims'}, but may use only one choice of dims"
            )
        self.dim = chosen

    def note_type_test(self) -> None:
        """Called by the stand-in, whose frame and this one are not the tester's."""
        for package, frame in islice(_callers(), 3, None):
            if package not in _LIBRARIES:
                if package != "thops":
                    self.questions[frame, frame.f_lasti] = TYPE_TEST
                return

    def refuse(self, what: str) -> NoReturn:
        """The trace fails even if the function catches this."""
        self.questions[what] = what
        refuse(f"the function {what}")

    def check_answered(self) -> None:
        for what in self.questions.values():
            refuse(f"the function {what}")
        if any(map(_calls_type, self._codes)):
            refuse(f"the function {TYPE_TEST}")
