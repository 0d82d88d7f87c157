"""The magics %triage and %%triage, which take the options of `tvm-triage run`."""

import argparse
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from tvm_triage.api.notebook import diagnose_cell, diagnose_error
from tvm_triage.cli.options import add_build_options, add_value_options, options_in
from tvm_triage.errors import InputError
from tvm_triage.worker.live.hand_over import keep_last_error

if TYPE_CHECKING:
    from tvm_triage.api.report import Report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}")


def register(shell: Any) -> None:
    @no_var_expand  # A target in JSON has braces.
    def triage(line: str, cell: str | None = None) -> "Report":
        """Find where, why and at which nodes something fails in TVM.

        %triage [NAME] [OPTIONS]     diagnoses the last error. The cell that raised it is not run again.
        %%triage [NAME] [OPTIONS]    runs this cell in a process of its own, with copies of the notebook's variables.

        The report is also stored in the variable NAME. The options are those of `tvm-triage run`, such as --quick.
        """

        def diagnose(**options: Any) -> "Report":
            return diagnose_error(None, **options) if cell is None else diagnose_cell(cell, shell.user_ns, **options)

        try:
            name, report = run_magic(line, cell is not None, diagnose)
        except InputError as error:
            raise UsageError(str(error)) from None
        if name:
            shell.user_ns[name] = report
        return report

    keep_last_error(shell)
    shell.register_magic_function(triage, "line_cell")


def run_magic(line: str, is_cell: bool, diagnose: "Callable[..., Report]") -> "tuple[str | None, Report]":
    """Return the name of the report's variable, and the report."""
    args = _parsed(line, "%%triage" if is_cell else "%triage")
    report = diagnose(inputs=args.inputs, quick=args.quick, budget=args.budget, **options_in(args))
    if args.out and report.case:
        print(report.save(args.out))
    if args.repair and report.case and report.verdict == "failed":
        repair = report.repair(budget=args.budget)
        print(f"{repair}\nSaved {repair.save(args.repair)}")
    elif (args.out and not report.case) or args.repair:
        print("Nothing was saved where a failing model is needed, because this report holds none.")
    return args.name, report


def _parsed(line: str, magic: str) -> argparse.Namespace:
    parser = _Parser(magic, add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--budget", type=float)
    for option in ("--log-debug", "--out", "--repair"):
        parser.add_argument(option)
    add_value_options(parser)
    add_build_options(parser)
    try:
        words = shlex.split(line, comments=line.lstrip().startswith("#") or " # " in line)
    except ValueError as error:
        parser.error(str(error))
    args = parser.parse_args(words)
    if args.name and not args.name.isidentifier():
        parser.error(f"{args.name!r} is not the name of a variable.")
    return args
