"""The ``thops`` command."""

import argparse
import signal
import sys
from pathlib import Path

from _thops_setup.command import BUILD_HELP
from thops import _files, _selftest
from thops._bench import report
from thops._bench.families import FAMILIES
from thops._bench.inputs import DATA
from thops._bench.survey import Survey
from thops._library import __version__, show_config
from thops._tuning import show_tuning, tune
from thops._tuning_merge import SIZES, merge


def _config(_: argparse.Namespace) -> None:
    print(show_config() + show_tuning(), end="")


def _tune(options: argparse.Namespace) -> None:
    if options.merge:
        print(f"Wrote {merge(options.merge, options.source)}. Rebuild thops to use it.")
        return
    rankings = tune(
        options.kernel,
        device=options.device,
        element_bytes=options.bytes,
        size=options.size,
        seconds=options.seconds,
        save=not options.no_save,
        csv_path=options.csv,
    )
    for ranking in rankings if options.top != 0 else []:
        print(f"\n{ranking.title}\n rank         usec  slowdown  configuration")
        best = ranking.timings[0].microseconds
        for rank, (configuration, time) in enumerate(ranking.timings[: options.top], 1):
            print(f"{rank:5} {time:12.2f} {time / best:9.2f}  {configuration}")
    if rankings and not options.no_save:
        print(f"\nSaved to the {show_tuning().splitlines()[0]}")


def _bench(options: argparse.Namespace) -> None:
    chosen = {name: getattr(options, name) for name in ("seed", "cases", "data")}
    chosen = {name: value for name, value in chosen.items() if value is not None}
    survey = Survey(**chosen) if options.survey or options.full else None
    if chosen and survey is None:
        raise ValueError(f"--{next(iter(chosen))} needs --survey or --full")
    side = None if (options.survey or options.jobs) and not options.full else options.side
    report.run(options.output, options.family, options.device, side, survey, options.jobs)


def _check_devices(options: argparse.Namespace) -> None:
    if not _selftest.run(options.device):
        sys.exit("thops: please report this, with the output of `thops config`")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _add_file_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    checkpoint = "a safetensors or torch.save file, an index of shards, or a model's folder"
    hashes = commands.add_parser("hash", help="print the BLAKE3 digest of files, as b3sum does")
    hashes.set_defaults(run=_files.print_hashes)
    hashes.add_argument("files", nargs="*", metavar="FILE", help="default: -, the standard input")

    prints = commands.add_parser("fingerprint", help="print the fingerprint of checkpoints")
    prints.set_defaults(run=_files.print_fingerprints)
    prints.add_argument("files", nargs="+", metavar="CHECKPOINT", help=checkpoint)

    diff = commands.add_parser(
        "diff",
        help="list where two checkpoints differ",
        description="Exits with 1 if the checkpoints differ, and with 2 if one cannot be read.",
    )
    diff.set_defaults(run=_files.print_differences)
    diff.add_argument("first", metavar="A", help=checkpoint)
    diff.add_argument("second", metavar="B", help="another")
    diff.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out the entries with such a name, as in '*.attn.bias'; may be repeated",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="thops")
    parser.add_argument("--version", action="version", version=f"thops {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser(
        "config", help="show the build, the devices and the tuning entries in use"
    ).set_defaults(run=_config)

    # It is only listed here. _thops_setup runs it, since it must work where this import does not.
    commands.add_parser("build", help=BUILD_HELP)

    selftest = commands.add_parser(
        "selftest",
        help="check that each device gives the released results",
        description="Runs every operator on fixed inputs, and compares the results with the "
        "digests that thops ships. Exits with 1 if one differs.",
    )
    selftest.set_defaults(run=_check_devices)
    selftest.add_argument(
        "--device", nargs="+", action="extend", help="cpu, cuda or cuda:N (default: all here)"
    )

    _add_file_commands(commands)

    bench = commands.add_parser(
        "bench",
        help="time every family beside its peers, and write a report",
        description="Times the operators beside torch and the other libraries that are installed, "
        "and writes report.json and a self-contained report.html.",
    )
    bench.set_defaults(run=_bench)
    bench.add_argument(
        "--output",
        type=Path,
        default=Path("thops-bench"),
        metavar="FOLDER",
        help="default: thops-bench",
    )
    bench.add_argument(
        "--family",
        nargs="+",
        action="extend",
        choices=[*FAMILIES, "order"],
        help="order is mode and selection (default: all)",
    )
    bench.add_argument(
        "--device", nargs="+", action="extend", choices=["cpu", "cuda"], help="default: all here"
    )
    bench.add_argument(
        "--side", type=_count, default=4096, help="of the largest matrix (default: 4096)"
    )
    bench.add_argument(
        "--jobs",
        action="store_true",
        help="time whole jobs with and without thops, instead of the named shapes",
    )
    survey = bench.add_argument_group("the survey")
    survey.add_argument(
        "--survey", action="store_true", help="time random calls instead of the named shapes"
    )
    survey.add_argument("--full", action="store_true", help="time the named shapes too")
    survey.add_argument("--seed", type=_count, metavar="N", help=f"default: {Survey.seed}")
    survey.add_argument(
        "--cases", type=_count, metavar="N", help=f"calls per family (default: {Survey.cases})"
    )
    survey.add_argument("--data", choices=DATA, help=f"default: {Survey.data}")

    tuner = commands.add_parser(
        "tune",
        help="find the fastest configurations on this machine",
        description="Checks and times the kernels' configurations, lists them from the fastest, "
        "and saves the winners to $THOPS_TUNING_FILE or the cache folder.",
    )
    tuner.set_defaults(run=_tune)
    cases = tuner.add_argument_group("cases (default: all)")
    cases.add_argument("--kernel", nargs="+", action="extend", help="as `thops config` names them")
    cases.add_argument("--device", nargs="+", action="extend", help="cpu, cuda or cuda:N")
    cases.add_argument("--bytes", nargs="+", action="extend", type=_count, help="element sizes")
    cases.add_argument("--size", nargs="+", action="extend", choices=SIZES)
    tuner.add_argument("--seconds", type=float, default=120, help="time budget (default: 120)")
    tuner.add_argument("--top", type=_count, metavar="N", help="list only the N fastest of a case")
    tuner.add_argument("--csv", type=Path, metavar="FILE", help="also write the full ranking there")
    tuner.add_argument("--no-save", action="store_true", help="leave the tuning file alone")
    builtin = tuner.add_argument_group("the built-in database")
    builtin.add_argument(
        "--merge", nargs="+", type=Path, metavar="CSV", help="merge these rankings; times nothing"
    )
    builtin.add_argument(
        "--source", type=Path, default=Path(), help="the source tree to merge into (default: .)"
    )
    return parser


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in `thops config | head`
    options = _parser().parse_args()
    try:
        options.run(options)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"thops: {str(error).removeprefix('thops::tune(): ')}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
