"""Takes all that is the user's out of a failing case, and puts back only what a probe shows that the failure needs."""

import contextlib
import re
import string
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tvm_triage.backends.build import Build
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.errors import InputError
from tvm_triage.export.names import Names, NeutralNames
from tvm_triage.export.own_code import disguised_build
from tvm_triage.formats.anonymiser import Anonymiser
from tvm_triage.formats.model import Model
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import leaves
from tvm_triage.probe.outcome import Outcome
from tvm_triage.search.choices import needed_choices
from tvm_triage.search.oracle import Failing
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.disguise import Disguise

PartKind = Literal["code", "attribute", "name", "value"]
MOST_TRIES: dict[PartKind, int] = {"code": 120, "attribute": 60, "name": 60, "value": 24}
TRIES_PER_HANG = 24
"""A try that hangs costs a whole time-out."""
FLAKY_REPEATS = 3


class Part(NamedTuple):
    """One thing of the user's: a value in their code, an attribute, a name, or a value of the model."""

    kind: PartKind
    label: str


@dataclass(frozen=True)
class Anonymised:
    case: Case
    outcome: Outcome
    original: Model
    disguise: Disguise
    """What was replaced."""
    needed: list[Part]
    """The failure was not seen without these."""
    is_rewritten: bool
    """False if the failure needs the model just as it is."""


def anonymise(state: DiagnosisState, neutral_names: bool) -> tuple[Names, list[Anonymised]]:
    """Return the bundle's names, and the case of each failure."""
    model = state.case.model
    names = _neutral_names(state) if neutral_names else Names()
    known = {*model.graph.names, *model.graph.tensors}
    cases = [_anonymised(search, names, known) for search in state.searches]
    names.keep(part.label for case in cases for part in case.needed if part.kind == "name")
    return names, cases


def disguised_prepare(build: Build, names: Names) -> str | None:
    """Return the prepare file with all its values replaced. This is for a report with no failure that needs them."""
    build, found, random = Build(build.toolchain, prepare=build.prepare), Disguise(), np.random.default_rng(0)
    disguised_build(build, found, ())
    values = {label: like(value, random) for label, value in found.found_values.items()}
    return disguised_build(build, Disguise(values, {name: names.word(name) for name in found.found_names}), ()).prepare


def _neutral_names(state: DiagnosisState) -> NeutralNames:
    """A warning can quote any name of the whole model and of the user's code, so each needs a neutral one."""
    model, in_code = state.case.model, Disguise()
    declared: Collection[str] = ()
    operators: Collection[str] = ()
    with contextlib.suppress(InputError):
        declared, operators = model.anonymiser.declarations() if model.anonymiser else ((), ())
    names, given = NeutralNames(state.diagnosis.graph, operators), model.as_given().graph
    disguised_build(state.case.build, in_code, ())
    for name in (*declared, *given.names, *given.tensors, *in_code.found_names):
        names.word(name)
    return names


def _anonymised(search: FailureSearch, names: Names, known: set[str]) -> Anonymised:
    failing = _without_spare_choices(search)
    model = failing.case.model
    if model.anonymiser:
        with contextlib.suppress(InputError):
            return _Replacement(search, failing, model.anonymiser, names, known).run(is_rewritten=True)

    def with_other_inputs(disguise: Disguise) -> Model:
        inputs = {name: disguise.value(name, value) for name, value in model.inputs.items()}
        return model.with_inputs(inputs) if disguise.values.keys() & inputs.keys() else model

    return _Replacement(search, failing, Anonymiser(with_other_inputs, is_exact=True), names, known).run(False)


def _without_spare_choices(search: FailureSearch) -> Failing:
    """Leave out the script's passes, arguments and functions that the failure does not need."""
    failing = search.reproduction
    if not failing.case.build.is_recorded:
        return failing
    search.choices = search.choices or needed_choices(search.oracle)
    if search.choices.build == failing.case.build:
        return failing
    for start in (failing, search.oracle.best):  # The choices were reduced before the tensors were shrunk.
        case = replace(start.case, build=search.choices.build)
        if outcome := _same_failure(search, case, start, {}):
            return replace(start, case=case, outcome=outcome)
    return failing


class _Replacement:
    """The search for the most parts of one case that can go."""

    def __init__(
        self, search: FailureSearch, failing: Failing, anonymiser: Anonymiser[Model], names: Names, known: set[str]
    ) -> None:
        self._search, self._failing, self._anonymiser, self._names = search, failing, anonymiser, names
        self._random = np.random.default_rng(0)
        in_model, in_code = Disguise(), Disguise()
        model = anonymiser.copy(in_model)
        self._model_names = known | in_model.found_names.keys()
        self._disguise, self._outcome = Disguise(), failing.outcome
        self._case = self._case_of(model, disguised_build(failing.case.build, in_code, self._model_names), Disguise())
        self._values = in_model.found_values | in_code.found_values
        sizes = {label: sum(leaf.size for leaf in leaves(value)) for label, value in self._values.items()}
        values = sorted(filter(sizes.get, in_model.found_values), key=lambda label: -sizes[label])
        found_names = in_model.found_names | in_code.found_names
        self._left = [
            *(Part("code", label) for label in in_code.found_values),
            *(Part("attribute", key) for key in in_model.found_attributes),
            *(Part("name", name) for name in found_names if names.word(name) != name),
            *(Part("value", label) for label in values if label not in in_code.found_values),
        ]
        self._model_values = in_model.found_values.keys()

    def run(self, is_rewritten: bool) -> Anonymised:
        """Try all parts at once, and then each kind of them. Raise InputError if even the plain copy does not fail."""
        if not self._try(self._left):
            if not self._anonymiser.is_exact and not self._try([]):
                raise InputError("The copy of the model does not fail in the same way.")
            for kind, tries in MOST_TRIES.items():
                self._try_in_groups([part for part in self._left if part.kind == kind], tries)
        expected = self._failing.case.expected if self._case.expected and self._outcome.symptom == "mismatch" else None
        needed = [*self._left, *(Part("value", name) for name in expected or ())]
        return Anonymised(self._case, self._outcome, self._failing.case.model, self._disguise, needed, is_rewritten)

    def _try_in_groups(self, parts: list[Part], tries: int) -> None:
        """Split each group that loses the failure. A single number gets a second try, with a larger one."""
        groups, retried = [parts] if parts else [], set()
        while groups and tries > 0:
            group = groups.pop(0)
            is_gone = self._try(group, wide=group[0] in retried)
            tries -= TRIES_PER_HANG if is_gone and self._outcome.symptom == "hang" else 1
            if not is_gone and len(group) > 1:
                groups = self._split(group, groups)
            elif not is_gone and group[0].kind == "value" and group[0] not in retried:
                retried.add(group[0])
                groups.append(group)

    def _split(self, group: list[Part], waiting: list[list[Part]]) -> list[list[Part]]:
        """Other integers often make a model invalid, and must not use up the tries. So floats and strings go first."""
        values = {part: self._values[part.label] for part in group if part.kind == "value"}
        integers = [part for part, value in values.items() if any(leaf.dtype.kind in "iub" for leaf in leaves(value))]
        if 0 < len(integers) < len(group):
            return [[part for part in group if part not in integers], *waiting, integers]
        return [*waiting, group[: len(group) // 2], group[len(group) // 2 :]]

    def _try(self, parts: list[Part], wide: bool = False) -> bool:
        """Also replace these parts. Keep the result if it fails in the same way."""
        labels = {kind: [part.label for part in parts if part.kind == kind] for kind in MOST_TRIES}
        drawn = {label: like(self._values[label], self._random, wide) for label in labels["value"] + labels["code"]}
        disguise = Disguise(
            self._disguise.values | drawn,
            self._disguise.names | {name: self._names.word(name) for name in labels["name"]},
            (*self._disguise.dropped, *labels["attribute"]),
        )
        try:
            model = self._anonymiser.copy(Disguise(disguise.values, disguise.names, disguise.dropped))
            case = self._case_of(
                model, disguised_build(self._failing.case.build, disguise, self._model_names), disguise
            )
            repeats = range(FLAKY_REPEATS if self._search.finding.flaky else 1)
            outcomes = (_same_failure(self._search, case, self._failing, disguise.names) for _ in repeats)
            outcome = next(filter(None, outcomes), None)
        except InputError:
            return False
        if outcome:
            self._case, self._outcome, self._disguise = case, outcome, disguise
            self._left = [part for part in self._left if part not in set(parts)]
        return outcome is not None

    def _case_of(self, model: Model, build: Build, disguise: Disguise) -> Case:
        """The user's expected outputs hold only as long as the model has all its values."""
        old = self._failing.case
        if old.expected is None or (disguise.values and not disguise.values.keys().isdisjoint(self._model_values)):
            return replace(old, model=model, build=build, expected=None)
        outputs = dict(zip(old.model.output_names, model.output_names, strict=False))
        expected = {outputs.get(name, name): value for name, value in old.expected.items()}
        return replace(old, model=model, build=build, expected=expected)


def _same_failure(search: FailureSearch, case: Case, original: Failing, new_names: dict[str, str]) -> Outcome | None:
    """All wrong results share one signature, so also compare the kind of difference and the cure."""
    verdict, outcome = search.oracle.try_case(case)
    if verdict == "unresolved" and search.oracle.is_valid(case):  # The error may quote a name that has changed.
        names = {*new_names, *new_names.values(), *case.model.graph.names, *case.model.graph.tensors}
        signatures = {_without_names(each.signature, names, new_names) for each in (outcome, original.outcome)}
        verdict = "same" if len(signatures) == 1 else verdict
    if verdict != "same":
        return None
    if outcome.symptom != "mismatch":
        return outcome
    if outcome.judgement.wrong[0].kind != search.reproduction.outcome.judgement.wrong[0].kind:
        return None
    if cure := [new_names.get(name, name) for name in search.finding.cured_by_disabling]:
        cured = case.with_build(disabled_passes=(*case.build.disabled_passes, *cure))
        return outcome if search.oracle.try_case(cured)[0] != "same" else None
    return outcome


def _without_names(signature: str, names: set[str], new_names: dict[str, str]) -> tuple[str, ...]:
    """Mask each word that is one of `names`, or that TVM has made from a name that has changed."""
    changed = "|".join(map(re.escape, (*new_names, *new_names.values()))) or "(?!)"
    holds_one = re.compile(rf"(?<![A-Za-z0-9])(?:{changed})(?![A-Za-z0-9])").search
    return tuple("_" if word in names or holds_one(word) else word for word in signature.split())


def like(value: Value, random: np.random.Generator, wide: bool = False) -> Value:
    """Generate a value of the same type and shape, with the same sign of its minimum and range of integers."""
    if value is None:
        return None
    if isinstance(value, list):
        return [like(item, random, wide) for item in value]
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        letters = random.choice(list(string.ascii_lowercase), (array.size, 5))
        drawn = np.array(["".join(word) for word in letters], object).reshape(array.shape)
    elif array.dtype.kind == "b":
        drawn = random.random(array.shape) < 0.5
    elif "int" in array.dtype.name:
        drawn = _integers(array, random, wide)
    else:
        is_signed = bool((array.real.astype(np.float64) < 0).any())
        drawn = np.round(random.uniform(-1 if is_signed else 0.1, 1, array.shape) * (10 if wide else 1), 2)
    return np.asarray(drawn).astype(array.dtype)


def _integers(array: Value, random: np.random.Generator, wide: bool) -> Value:
    """Indices must stay in range. A range of one number would give the original back, so that is widened."""
    low, high = (int(array.min()), int(array.max())) if array.size else (0, 0)
    if low == high:
        low, high = (1, 3) if wide or high == 0 else (min(high, 0), max(high, 0))
    return random.integers(low, high, array.shape, np.uint64 if low >= 0 else np.int64, endpoint=True)
