"""tvm-triage diagnose."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tvm_triage.api.diagnose import diagnose
from tvm_triage.cli.options import add_build_options, add_model_options, options_in
from tvm_triage.errors import InputError
from tvm_triage.export.writing import writable_path

if TYPE_CHECKING:
    from tvm_triage.api.report import Report

EXIT_STATUS = {"healthy": 0, "failed": 1, "invalid": 2}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "diagnose",
        help="find the stage, the pass and the node",
        description="Exit status: 0 healthy, 1 TVM fails, 2 bad model, inputs or options, 3 error in tvm-triage.",
    )
    add_model_options(parser)
    add_build_options(parser)
    add = parser.add_argument
    add("--check", metavar="'COMMAND {}'", help="test with this command instead of TVM; {} is the model's file")
    add("--fail-regex", metavar="REGEX", help="with --check: the command fails if its output matches this")
    add_search_options(parser)
    parser.set_defaults(run=run)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log-debug", metavar="SPEC", help="TVM_LOG_DEBUG for the worker; default: the environment's")
    add("--budget", type=float, metavar="SECONDS", help="time limit for the whole search")
    add("--quick", action="store_true", help="stop once the first failure is reduced to its nodes")
    add("--json", action="store_true", help="print one JSON object")
    add("--out", metavar="DIR", help="write a bug report and reproduction into this folder")
    add("--neutral-names", action="store_true", help="with --out: replace your names in it")
    add("--whole-graph", action="store_true", help="with --out: keep every node in its report, without weights")


def run(args: argparse.Namespace) -> int:
    return report_on(args, lambda **options: diagnose(args.model, args.inputs, **options))


def report_on(args: argparse.Namespace, make_report: "Callable[..., Report]") -> int:
    """Make the report with the parsed options, print it, save its bundle, and return the exit status."""
    if args.out is not None:
        writable_path(args.out)
    elif args.neutral_names or args.whole_graph:
        raise InputError("--neutral-names and --whole-graph are for the bundle, so they need --out.")
    search = {"quick": args.quick, "budget": args.budget, "progress": not args.verbose}
    report = make_report(**search, **options_in(args))
    print(json.dumps(report.to_json()) if args.json else report, flush=True)
    if args.out and report.case is None:
        from tvm_triage.api.report import NO_CASE

        print(f"tvm-triage: {NO_CASE}", file=sys.stderr)
    elif args.out:
        print(report.save(args.out, neutral_names=args.neutral_names, whole_graph=args.whole_graph), file=sys.stderr)
    return EXIT_STATUS[report.verdict]
