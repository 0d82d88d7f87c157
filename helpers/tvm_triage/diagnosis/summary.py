"""A diagnosis in plain text, and as the command line's JSON."""

import textwrap
from typing import Any

from tvm_triage.diagnosis.findings import Diagnosis, Finding, Remedy
from tvm_triage.logs.spec import suggest_spec
from tvm_triage.probe.outcome import PASSED
from tvm_triage.wording import listed, printable

SCHEMA = 1
WIDTH = 110
LAST_PASSES = 5


def summary(diagnosis: Diagnosis) -> str:
    verdict = {
        "healthy": f"is healthy: it {PASSED[diagnosis.checked]}",
        "failed": "fails" if diagnosis.build.command else "fails in TVM",
        "invalid": "is invalid, or its inputs are; TVM is not at fault",
    }[diagnosis.verdict]
    if diagnosis.build.command and diagnosis.verdict == "healthy":
        verdict = "passes the check command"
    lines = [f"{diagnosis.model_name} {verdict}.{'' if diagnosis.finished else ' The search is unfinished.'}"]
    if diagnosis.toolchain:
        lines.append(f"{diagnosis.toolchain}, target {diagnosis.build.target}, opt level {diagnosis.build.opt_level}")
    if diagnosis.verdict == "healthy":
        lines += textwrap.wrap(printable(untested(diagnosis)), WIDTH)
    for finding in diagnosis.findings:
        lines += ["", *_finding_lines(finding)]
    if log := _log_fields(diagnosis):
        lines += ["", *(line for label, text in log for line in _field(label, text))]
    for warning in diagnosis.warnings:
        lines += ["", *_field("warning", warning)]
    return "\n".join(lines)


def untested(diagnosis: Diagnosis) -> str:
    """What a healthy verdict does not cover."""
    made_up = listed(f"{name} {tensor}" for name, tensor in diagnosis.generated_inputs.items())
    sentences = [f"The inputs were generated: {made_up}."] * bool(made_up)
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
        "probes": diagnosis.probes,
        "seconds": diagnosis.seconds,
        "toolchain": diagnosis.toolchain and str(diagnosis.toolchain),
        "reference": diagnosis.reference,
        "log": diagnosis.log and {"records": diagnosis.log.total, "last_operators": list(diagnosis.log.last_operators)},
        "findings": [_finding_json(finding) for finding in diagnosis.findings],
    }


def _finding_json(finding: Finding) -> dict[str, Any]:
    passes, function = finding.passes, finding.function
    return {
        "stage": finding.stage,
        "symptom": finding.symptom,
        "message": finding.message,
        "error_text": finding.error_text,
        "flaky": finding.flaky,
        "pass": finding.pass_name,
        "first_bad_pass": passes.first_bad[0] if passes and passes.first_bad else None,
        "cured_by_disabling": finding.cured_by_disabling,
        "culprits": finding.culprits,
        "bisected": finding.bisected,
        "at_fault": finding.at_fault,
        "chain": finding.chain,
        "alike": finding.alike,
        "minimal_nodes": len(finding.culprits),
        "function": function and {"name": function.name, "nodes": list(function.nodes)},
        "explanation": finding.explanation,
        "remedies": [vars(remedy) for remedy in finding.remedies],
    }


def _finding_lines(finding: Finding) -> list[str]:
    function = finding.function
    fields = [
        ("stage", f"{finding.stage} ({finding.symptom}{', comes and goes' if finding.flaky else ''})"),
        ("pass", finding.pass_name),
        ("nodes" if finding.bisected else "suspects", listed(finding.culprits)),
        ("at fault", finding.known_start if finding.culprits != [finding.known_start] else None),
        ("function", function and f"{function.name}, from {listed(function.nodes) or 'these nodes'}"),
        ("message", finding.message),
        ("why", finding.explanation),
        *(_remedy_field(remedy) for remedy in finding.remedies),
    ]
    return [line for label, text in fields if text for line in _field(label, text)]


def _log_fields(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    toolchain, log, finding = diagnosis.toolchain, diagnosis.log, next(iter(diagnosis.findings), None)
    fields = [("TVM's log", str(log))] if log and log.records else []
    if toolchain is None or finding is None:
        return fields
    if toolchain.debug_logging:
        spec = suggest_spec(toolchain.dialect, finding.stage, finding.pass_name)
        fields += [("log spec", f"--log-debug {spec} suits this failure.")] if spec != diagnosis.build.log_debug else []
    elif log is not None and finding.trace:
        busy = [run.name for run in finding.trace.runs if run.is_busy]
        passes = f"the last passes at work were {listed(busy[-LAST_PASSES:])}" if busy else "no pass had run"
        lowered = f", and the last function {finding.function.name}" if finding.function else ""
        fields.append(("our trace", f"By tvm-triage's own instruments, not TVM's log: {passes}{lowered}."))
    return fields


def _remedy_field(remedy: Remedy) -> tuple[str, str]:
    if remedy.checked is None:
        return "in vain", f"{remedy.title}: {remedy.result.rstrip('.')}."
    return "remedy", f"{remedy.title} ({'verified' if remedy.verified else remedy.result}).\n{remedy.code}"


def _field(label: str, text: str) -> list[str]:
    lines = [printable(line, "�") for line in text.expandtabs().splitlines()]
    prose = 1 if label in ("remedy", "TVM's log") else len(lines)  # Code and IR keep their own lines.
    wrapped = [part for line in lines[:prose] for part in textwrap.wrap(line, WIDTH - 12)] + lines[prose:]
    return [f"  {label if index == 0 else '':<9} {line}" for index, line in enumerate(wrapped)]
