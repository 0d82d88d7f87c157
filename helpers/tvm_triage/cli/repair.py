"""tvm-triage repair."""

import argparse
import json
import sys
from typing import Any

from tvm_triage.api.repair import repair
from tvm_triage.cli.options import add_build_options, add_model_options, options_in
from tvm_triage.export.writing import writable_path


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "repair",
        help="get the model running, and write its build.py",
        description="Exit status: 0 repaired, 1 not repaired, 2 bad model, inputs or options, 3 error in tvm-triage.",
    )
    add_model_options(parser)
    add_build_options(parser)
    add = parser.add_argument
    add("--budget", type=float, metavar="SECONDS", help="time limit for the whole search")
    add("--json", action="store_true", help="print one JSON object")
    add("--out", metavar="DIR", required=True, help="the folder for build.py, the repaired model and steps.md")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    writable_path(args.out)
    result = repair(args.model, args.inputs, budget=args.budget, progress=not args.verbose, **options_in(args))
    folder = result.save(args.out)
    print(json.dumps(result.to_json()) if args.json else result, flush=True)
    print(f"Saved {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}", file=sys.stderr)
    return 0 if result.repaired else 1
