"""A diagnosis in plain text, and as the command line's JSON."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from tvm_triage.backends import backend_of
from tvm_triage.diagnosis.findings import Diagnosis, Finding, Remedy
from tvm_triage.diagnosis.history import histories
from tvm_triage.formats.graph import Graph
from tvm_triage.logs.message import key_lines
from tvm_triage.logs.records import Log
from tvm_triage.probe.outcome import PASSED, Origin
from tvm_triage.probe.signature import made_by_pytorch
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.search.kernels import Kernel
from tvm_triage.search.schedules import ScheduleBisection
from tvm_triage.search.source import Place
from tvm_triage.search.trigger import Trigger
from tvm_triage.wording import listed, printable
from tvm_triage.worker.log import IMPORTER

SCHEMA = 1
WIDTH = 110
REMEDY_KEYS = ("title", "kind", "verified", "checked", "result", "code", "file", "partial")
PLACE_KEYS = ("file", "function", "line", "url", "why", "confidence")
ORIGINS: dict[Origin, str] = {
    "importer": "the importer",
    "graph pass": "a graph pass",
    "legalisation": "legalisation",
    "schedule": "the schedule",
    "kernel pass": "a kernel pass",
    "codegen": "code generation",
    "user code": "your own code",
}


class Field(NamedTuple):
    label: str
    text: str | None
    code: str = ""
    """Code or IR, whose lines are not wrapped."""


def summary(diagnosis: Diagnosis) -> str:
    verdict = {
        "healthy": f"is healthy: it {PASSED[diagnosis.checked]}",
        "failed": "fails" if diagnosis.build.command else "fails in TVM",
        "invalid": "is invalid, or its inputs are; TVM is not at fault",
    }[diagnosis.verdict]
    if diagnosis.build.command and diagnosis.verdict == "healthy":
        verdict = "passes the check command"
    lines = [f"{diagnosis.model_name} {verdict}.{'' if diagnosis.finished else ' The search is unfinished.'}"]
    if diagnosis.findings and (begins := where_it_begins(diagnosis.findings[0].origin, len(diagnosis.findings) > 1)):
        lines[0] += f" {begins}"
    if diagnosis.toolchain:
        target = diagnosis.build.target + (" on a board, over RPC" if diagnosis.build.board else "")
        lines.append(f"{diagnosis.toolchain}, target {target}, opt level {diagnosis.build.opt_level}")
    if diagnosis.verdict == "healthy":
        lines += textwrap.wrap(printable(untested(diagnosis)), WIDTH)
    for finding in diagnosis.findings:
        lines += paragraph(
            [*_finding_fields(finding), *(Field("version", str(h)) for h in histories(finding, diagnosis))]
        )
    lines += paragraph(_log_fields(diagnosis))
    lines += paragraph([Field("warning", warning) for warning in diagnosis.warnings])
    lines += paragraph([Field("skipped", sentence) for sentence in diagnosis.not_checked])
    return "\n".join(lines)


def where_it_begins(origin: Origin | None, is_first_of_several: bool = False) -> str:
    return f"The {'first ' if is_first_of_several else ''}failure begins in {ORIGINS[origin]}." if origin else ""


def news(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield one line for each result that a running diagnosis has so far."""
    for number, finding in enumerate(diagnosis.findings, 1):
        nodes = listed(map(diagnosis.graph.label, finding.culprits)) if finding.bisected else ""
        yield f"Failure {number}: {finding.stage} {finding.symptom}{f' at {nodes}' if nodes else ''}"
        if finding.known_start:
            yield f"Failure {number} starts at {finding.known_start}."
        if finding.origin:
            yield f"Failure {number} begins in {ORIGINS[finding.origin]}."
        if finding.cured_by_disabling:
            yield f"Failure {number} goes away without {listed(finding.cured_by_disabling)}."
        yield from (f"Failure {number} has a verified remedy: {r.title}" for r in finding.remedies if r.verified)


def untested(diagnosis: Diagnosis) -> str:
    """Say what a healthy verdict does not cover."""
    generated = listed(f"{name} {tensor}" for name, tensor in diagnosis.generated_inputs.items())
    sentences = [f"The inputs were generated: {generated}."] if generated else []
    if diagnosis.edge_values_tried:
        sentences.append(f"They were also tried with {listed(diagnosis.edge_values_tried, most=8)}.")
    if any(node.op.lower() == "if" for node in diagnosis.graph.nodes):
        sentences.append("Only the branches that these inputs take were run.")
    return "" if diagnosis.checked == "built" else " ".join(sentences)


def as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "verdict": diagnosis.verdict,
        "checked": diagnosis.checked,
        "finished": diagnosis.finished,
        "warnings": diagnosis.warnings,
        "not_checked": diagnosis.not_checked,
        "edge_values_tried": diagnosis.edge_values_tried,
        "tvm_triage": diagnosis.made_by,
        "probes": diagnosis.probes,
        "seconds": diagnosis.seconds,
        "toolchain": diagnosis.toolchain and str(diagnosis.toolchain),
        "reference": diagnosis.reference,
        "log": diagnosis.log and _log_json(diagnosis.log),
        "findings": [
            _finding_json(finding, diagnosis.graph) | _history_json(finding, diagnosis)
            for finding in diagnosis.findings
        ],
    }


def _finding_json(finding: Finding, graph: Graph) -> dict[str, Any]:
    function, opinion, trigger = finding.function, finding.second_opinion, finding.trigger or Trigger()
    operators = [graph.node(name).op for name in finding.culprits if name in graph.position]
    return {
        "stage": finding.stage,
        "symptom": finding.symptom,
        "origin": finding.origin,
        "message": finding.message,
        "error_text": finding.error_text,
        "flaky": finding.flaky,
        "pass": finding.pass_name,
        "first_bad_pass": finding.first_bad_pass,
        "cured_by_disabling": finding.cured_by_disabling,
        "culprits": finding.culprits,
        "operators": operators + made_by_pytorch(key_lines(finding.error_text or ""), operators)
        or finding.named_operators,
        "script_line": finding.script_line,
        "bisected": finding.bisected,
        "at_fault": finding.at_fault,
        "chain": finding.chain,
        "alike": finding.alike,
        "wrong_outputs": finding.wrong_outputs,
        "minimal_nodes": finding.minimal_nodes,
        "function": function and {"name": function.name, "nodes": list(function.nodes)},
        "needs_values": finding.needs_values,
        "second_opinion": opinion and {"name": opinion.name, "agrees_with": opinion.agrees_with},
        "kernel": finding.kernel and _kernel_json(finding.kernel),
        "schedule": finding.schedule and _schedule_json(finding.schedule),
        "explanation": finding.explanation,
        "trigger": [asdict(row) for row in trigger.conditions],
        "does_not_matter": [asdict(row) for row in trigger.does_not_matter],
        "source": [{key: getattr(place, key) for key in PLACE_KEYS} for place in finding.source],
        "remedies": [{key: getattr(remedy, key) for key in REMEDY_KEYS} for remedy in finding.remedies],
    }


def _history_json(finding: Finding, diagnosis: Diagnosis) -> dict[str, str | None]:
    found = histories(finding, diagnosis)
    return {
        "fixed_in": next((history.passing.version for history in found if history.is_fixed), None),
        "new_in": next((history.failing.version for history in found if not history.is_fixed), None),
    }


def _kernel_json(kernel: Kernel) -> dict[str, Any]:
    blocks, reduced = list(kernel.blocks), kernel.reduced_text
    return {"name": kernel.name, "blocks": blocks, "statements": kernel.statements, "reduced": reduced}


def _schedule_json(schedule: ScheduleBisection) -> dict[str, Any]:
    steps = [{"text": step.text, "line": step.line} for step in schedule.steps]
    return {"steps": steps, "first_bad": steps[-1] if steps else None, "diff": schedule.diff}


def _kernel_fields(finding: Finding) -> Iterator[Field]:
    if kernel := finding.kernel:
        yield Field("statement", f"In {listed(kernel.blocks)} of {kernel.name}:", "\n".join(kernel.statements))
    if (schedule := finding.schedule) and schedule.steps:
        yield Field("schedule", *repr(schedule).split("\n", 1))
        yield Field("its diff", None, schedule.diff)


def _finding_fields(finding: Finding) -> list[Field]:
    function = finding.function
    return [
        Field("stage", f"{finding.stage} ({finding.symptom}{', comes and goes' if finding.flaky else ''})"),
        Field("origin", finding.origin),
        Field("line", f"{finding.script_line} of your code" if finding.script_line else None),
        Field("pass", finding.pass_name),
        Field("nodes" if finding.bisected else "suspects", listed(finding.culprits)),
        Field("at fault", finding.known_start if finding.culprits != [finding.known_start] else None),
        Field("function", f"{function.name}, from {listed(function.nodes) or 'these nodes'}" if function else None),
        *_kernel_fields(finding),
        Field("outputs", f"wrong: {listed(finding.wrong_outputs)}" if finding.wrong_outputs else None),
        Field("message", finding.message),
        Field("why", finding.explanation),
        *map(_place_field, finding.source),
        *map(_remedy_field, finding.remedies),
    ]


def _log_fields(diagnosis: Diagnosis) -> list[Field]:
    toolchain, log, finding = diagnosis.toolchain, diagnosis.log, next(iter(diagnosis.findings), None)
    fields = [Field("log", *str(log).split("\n", 1))] if log and log.records else []
    if toolchain is None or finding is None:
        return fields
    spec = suggested_log_spec(toolchain, finding)
    if spec != diagnosis.build.log_debug and (toolchain.debug_logging or (log and not log.last_operators)):
        fields.append(Field("log spec", f"--log-debug {spec} shows the most about this failure."))
    return fields


def suggested_log_spec(toolchain: ToolchainInfo, finding: Finding | None) -> str:
    """Suggest a TVM_LOG_DEBUG value. Without a debug build, it asks for all of our own log, which is short."""
    if not toolchain.debug_logging:
        return "DEFAULT=1"
    stage, pass_name = (finding.stage, finding.pass_name) if finding else (None, None)
    return backend_of(toolchain).log_spec(stage, pass_name) + (f",{IMPORTER}=1" if stage == "import" else "")


def _log_json(log: Log) -> dict[str, Any]:
    return {
        "records": log.total,
        "sources": log.sources,
        "last_operators": list(log.last_operators),
        "last_operators_source": log.last_lowered and log.last_lowered.source,
    }


def _place_field(place: Place) -> Field:
    return Field("where", f"{place} ({place.confidence})\n{place.why}", place.url or "")


def _remedy_field(remedy: Remedy) -> Field:
    if remedy.partial:
        return Field("may help", f"{remedy.title}: {remedy.result}.", remedy.code)
    if remedy.checked is None:
        return Field("no help", f"{remedy.title}: {remedy.result.rstrip('.')}.")
    return Field("remedy", f"{remedy.title} ({'verified' if remedy.verified else remedy.result}).", remedy.code)


def paragraph(fields: list[Field]) -> list[str]:
    lines = []
    for label, text, code in fields:
        prose = [part for line in _printable_lines(text or "") for part in textwrap.wrap(line, WIDTH - 12)]
        lines += [f"  {'' if index else label:<9} {line}" for index, line in enumerate(prose + _printable_lines(code))]
    return ["", *lines] if lines else []


def _printable_lines(text: str) -> list[str]:
    return [printable(line, "�") for line in text.expandtabs().splitlines()]
