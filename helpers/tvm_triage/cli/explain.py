"""tvm-triage explain: read an error text without running anything."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

SCHEMA = 1


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "explain",
        help="read an error of TVM, ONNX Runtime or TensorRT",
        description="Say what an error text shows. Exit status: 0 recognised, 1 not recognised, 2 unreadable.",
    )
    parser.add_argument("log", metavar="LOG", help="a file that holds the error, or - for standard input")
    parser.add_argument("--model", help="the ONNX model, to find the nodes that the text names")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tvm_triage.api.texts import explain
    from tvm_triage.logs.text import read_text

    reading = explain(read_text(sys.stdin.buffer if args.log == "-" else args.log), args.model or None).reading
    print(json.dumps({"schema": SCHEMA, "recognised": reading.recognised, **asdict(reading)}) if args.json else reading)
    return 0 if reading.recognised else 1
