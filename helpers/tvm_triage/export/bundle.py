"""Puts a bundle together."""

import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.errors import InputError
from tvm_triage.export import stored
from tvm_triage.export.anonymise import Anonymised, PartKind, anonymise
from tvm_triage.export.issue import cautions, issue_text
from tvm_triage.export.kernel import add_kernel
from tvm_triage.export.markdown import code, plain
from tvm_triage.export.names import Names, NeutralNames
from tvm_triage.export.notebook import notebook_text
from tvm_triage.export.regression import TEST, Regression
from tvm_triage.export.reproduction import Reproduction, reproduce
from tvm_triage.export.script import data_files
from tvm_triage.export.shareable import Sharing
from tvm_triage.export.trial import Trial, run_tests
from tvm_triage.paths import Scrubber
from tvm_triage.probe.case import Case
from tvm_triage.runtime import toolchains
from tvm_triage.search.choices import choices_in
from tvm_triage.search.source import Patch
from tvm_triage.views.report import page
from tvm_triage.wording import counted, listed, printable

STAYS: dict[PartKind, str] = {
    "value": "Original values remain where the failure was not seen without them",
    "code": "These values in your code remain, since the failure was not seen without them",
    "attribute": "These attributes remain with their values, since the failure was not seen without them",
    "name": "These names remain, since the failure was not seen without them",
}
NOT_REWRITTEN = (
    "The failure was not seen in a rewritten copy of the reduced model. "
    "So that model has your weights, names, attributes and source locations."
)
LONGEST_LABEL, MOST_NEIGHBOURS = 80, 8


@dataclass(frozen=True, repr=False)
class Bundle:
    """What was saved, whether its script reproduces the failure, and what of the user's is still in it."""

    folder: Path
    files: tuple[str, ...]
    reproduced: bool | None
    """None if no script was run."""
    notes: tuple[str, ...]
    _tests: tuple[Case, Regression] | None = None

    def run_tests(self, patch: Patch | None = None) -> Trial:
        """Run test_repro.py as it was saved. `patch` is from a place of the finding: `place.patched(old, new)`."""
        if self._tests is None:
            raise InputError(f"This bundle has no {TEST}.")
        if not isinstance(patch, Patch | None):
            raise InputError("A patch is made from a place in TVM: report.finding.source[0].patched(old, new).")
        return run_tests(*self._tests, patch)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        lines = [f"Saved {self.folder}: {', '.join(self.files)}", *(f"- {note}" for note in self.notes)]
        return "\n".join(map(printable, lines))

    def _repr_markdown_(self) -> str:
        notes = "\n".join(f"- {plain(note)}" for note in self.notes)
        return f"**Saved** {code(str(self.folder))}: {', '.join(map(code, self.files))}\n\n{notes}"


@dataclass
class Contents:
    files: dict[str, bytes] = field(default_factory=dict)
    reproduced: bool | None = None
    notes: list[str] = field(default_factory=list)
    tests: tuple[Case, Regression] | None = None

    def add(self, name: str, text: str) -> None:
        self.files[name] = text.encode(errors="backslashreplace")


def gather(state: DiagnosisState, *, neutral_names: bool = False, whole_graph: bool = False) -> Contents:
    names, cases = anonymise(state, neutral_names)
    graphs = (state.diagnosis.graph, *(anonymised.case.model.graph for anonymised in cases))
    kept = [name for graph in graphs for name in (*graph.names, *graph.tensors)]
    scrub = Scrubber(kept, _known_paths(state.case), finds="all")
    diagnosis = stored.with_each_text(Sharing(state, cases, names, whole_graph).diagnosis(), scrub)
    contents, reproduction, data, values = Contents(), None, {}, ""
    if cases:
        build = cases[0].case.build
        case = replace(cases[0].case, build=replace(stored.with_each_text(build, scrub), toolchain=build.toolchain))
        data, values = data_files(case, cases[0].outcome), scrub(_values_note(cases, names))
        reproduction = _reproduction(case, cases[0], state.searches[0], diagnosis, data, scrub)
    if cases and state.diagnosis.findings[0].kernel and (kernel := add_kernel(state, diagnosis.findings[0], cases[0])):
        contents.add(kernel.name, scrub(kernel.text))
        contents.notes.append(f"{kernel.name} reproduced the failure with the reduced kernel alone.")
    if reproduction:
        contents.reproduced = reproduction.reproduced
        contents.tests = (case, reproduction.test) if reproduction.test else None
        for script in reproduction.scripts:
            contents.add(script.name, script.text)
        contents.files |= reproduction.local_files | (reproduction.test.files if reproduction.test else {})
        is_beside = toolchains.resolve(state.case.build.toolchain).command == [sys.executable]
        contents.add("repro.ipynb", notebook_text(diagnosis, reproduction, is_beside))
    if diagnosis.findings:
        wrong = cases[0].outcome.judgement.wrong if cases else []
        contents.add("issue.md", issue_text(diagnosis, reproduction, list(data), values, next(iter(wrong), None)))
    notes = [*_status(diagnosis, reproduction), *contents.notes, values, *_extent(state, diagnosis, names, cases)]
    contents.notes = list(filter(None, notes))
    contents.add("report.html", page(diagnosis))
    contents.files[stored.FILE] = stored.report_bytes(
        diagnosis, {"reproduced": contents.reproduced, "notes": contents.notes}
    )
    contents.files |= data
    return contents


def with_finding_first(state: DiagnosisState, index: int) -> DiagnosisState:
    """A bundle's script and issue are about the first finding, so put the wanted one there."""
    if index == 0:
        return state
    moved, order = copy.copy(state), sorted(range(len(state.searches)), key=lambda place: place != index)
    moved.searches = [state.searches[place] for place in order]
    moved.diagnosis = replace(state.diagnosis, findings=[search.finding for search in moved.searches])
    return moved


def _known_paths(case: Case) -> list[str]:
    if case.build.command:
        return [part for part in case.build.command if Path(part).is_absolute()]
    toolchain = toolchains.resolve(case.build.toolchain)
    return [str(Path(toolchain.python).parents[1]), *toolchain.env.values()]


def _reproduction(
    case: Case,
    anonymised: Anonymised,
    search: FailureSearch,
    diagnosis: Diagnosis,
    data: dict[str, bytes],
    scrub: Scrubber,
) -> Reproduction | None:
    """The script is run as it is shared, so if it needed a path that was taken out, the bundle says that it fails."""
    if diagnosis.toolchain is None or case.build.command:
        return None
    outcome = anonymised.outcome
    # What a script registers with TVM cannot be registered again for a second test.
    is_alone = outcome.symptom == "hang" or case.build.setup
    neighbours = () if is_alone else islice(search.failing_neighbours(case), MOST_NEIGHBOURS)
    made = reproduce(case, replace(outcome, message=scrub(outcome.message)), diagnosis.toolchain, data, neighbours)
    return replace(made, result=scrub(made.result))


def _status(diagnosis: Diagnosis, reproduction: Reproduction | None) -> list[str]:
    if not diagnosis.findings:
        return ["No failure was found, so there is only the report."]
    return [
        *(_what_ran(reproduction) if reproduction and reproduction.reproduced else []),
        *cautions(diagnosis, reproduction),
    ]


def _what_ran(reproduction: Reproduction) -> Iterator[str]:
    yield reproduction.result
    if reproduction.local:
        yield f"{reproduction.local.name} reproduced it with one pass alone."
    if test := reproduction.test:
        yield f"{TEST} fails in the same way. {test.extent}"
    else:
        yield f"{TEST} is left out: it did not fail that way."


def _values_note(cases: list[Anonymised], names: Names) -> str:
    """Say all that the reduced models and the code still hold of the user's."""
    anonymisers = [anonymised.original.anonymiser for anonymised in cases if anonymised.original.anonymiser]
    settings = dict.fromkeys(names.within(name) for each in anonymisers for name in sorted(each.setting_values()))
    needed = dict.fromkeys(part for case in cases for part in case.needed)
    is_rewritten = all(case.is_rewritten for case in cases)
    sentences = [] if is_rewritten else [NOT_REWRITTEN]
    if is_rewritten and not settings and all(part.kind == "name" for part in needed):
        sentences.append("All weights and inputs are generated; no original value remains.")
    elif any(case.disguise.values for case in cases):
        sentences.append(f"{'Weights and inputs' if is_rewritten else 'Inputs'} were replaced with generated values.")
    for kind, words in STAYS.items():
        if labels := [names.within(part.label) for part in needed if part.kind == kind]:
            short = (label if len(label) <= LONGEST_LABEL else f"{label[:LONGEST_LABEL]}…" for label in labels)
            sentences.append(f"{words}: {', '.join(short)}.")
    if settings:
        sentences.append(f"Operator settings, such as shapes and axes, remain: {', '.join(settings)}.")
    return " ".join(sentences)


def _extent(state: DiagnosisState, shared: Diagnosis, names: Names, cases: list[Anonymised]) -> list[str]:
    is_neutral = isinstance(names, NeutralNames)
    part = f"{len(shared.graph.nodes):,} of the model's {counted(len(state.diagnosis.graph.nodes), 'node')}"
    whose = "neutral" if is_neutral else "your own"
    notes = [f"The report shows {part}, with operators, settings, shapes and {whose} names."]
    anonymisers = filter(None, (anonymised.case.model.anonymiser for anonymised in cases))
    if functions := dict.fromkeys(name for anonymiser in anonymisers for name in anonymiser.hidden_functions):
        notes.append(f"The reduced model holds the bodies of the local functions that it calls: {listed(functions)}.")
    if shared.verdict == "invalid":
        notes.append("An error about the model or its inputs can quote a few of their values.")
    if shared.build.prepare is not None:
        notes.append("Your prepare file is included, without its comments and the folders of its paths.")
    if own := [str(choice) for case in cases for choice in choices_in(case.case.build) if choice.is_own_code]:
        notes.append(f"Your script's code is included for {listed(dict.fromkeys(own))}, without its comments.")
    if state.repaired:
        notes.append("Repaired models hold all your weights, so they are left out. save_remedy() writes one.")
    return notes
