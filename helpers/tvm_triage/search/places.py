"""Finds the places in TVM where a failure's fix most likely belongs.

Most faults are missing code, so the lines in which a passing neighbour differs tell little. The functions that run for
the failing model, and not for an ordinary operator, tell much. The origin says which step's functions to take.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from tvm_triage.logs.frames import Frame, frames_in
from tvm_triage.probe.lines import Line, Watched, watch_lines
from tvm_triage.probe.outcome import Origin
from tvm_triage.probe.prober import Prober
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.search.controls import control_cases, without_own_passes
from tvm_triage.search.oracle import Failing
from tvm_triage.search.source import PACKAGE, Definition, Listing, Place, definition_at, url_of
from tvm_triage.worker.protocol import Step

MOST_PLACES = 3
IMPORTERS = ("relax/frontend/", "relay/frontend/")
DISPATCHERS = "relax/backend/dispatch_"
"""Each has one function for all operators, with a branch for each that it lowers."""
TOPI = "topi/"
LOWERINGS = ("relax/transform/legalize_ops/", "relay/op/strategy/", "relay/qnn/op/legalizations", DISPATCHERS, TOPI)
PASSES = ("relax/backend/", "relax/transform/", "relay/transform/", "dlight/", "s_tir/dlight/")
SHARED_FILES = ("common.py", "utils.py", "tag.py", "base.py", "analysis.py", "common_analysis.py", "generic_op_impl.py")
LINES_OF_A_BRANCH = 3
MOST_MENTIONS = 4
"""A function that its file calls more often is a helper of many operators."""
CHECKER = re.compile(
    r"(?i:check|assert|verif|validat|well_?formed|diagnostic)|^InferType$|op_common\.|(?:type|struct_info)_analysis\."
    r"|/ir/|/runtime/|ffi|codegen_vm\.cc|/op/op\.cc|block_builder\.py|const_fold\.h"
)
"""These only notice what went wrong elsewhere."""
PLUMBING = re.compile(r"Functor|Visit|Mutat|operator|Pass|Sequential|Object|Normalize|Builder|^[a-z_]+$|^(\w+)::\1$")
"""C++ functions that everything goes through: visitors, constructors, and makers of expressions such as floormod."""
NATIVE_NAME = re.compile(r"(?<![\w:])tvm::(?:(?:[a-z_\d]+|\{anonymous\})::)*([\w:~]+)\(")
NATIVE_FILE = re.compile(r"(?:^|.*/)((?:src|include/tvm)/.*\.(?:cc|h))$")


@dataclass(frozen=True)
class Clues:
    """What the other searches have found."""

    origin: Origin | None
    at_fault: str | None
    passes: dict[str, str]
    """The suspected passes of TVM, each with the reason."""


@dataclass
class _Function:
    definition: Definition
    lines: list[Line] = field(default_factory=list)
    unusual: int = 0
    """How many of its lines an ordinary operator does not run."""

    @property
    def is_ordinary(self) -> bool:
        """Whether it also runs for an ordinary operator."""
        if self.definition.file.startswith(DISPATCHERS):
            return self.unusual < LINES_OF_A_BRANCH
        return self.unusual < len(self.lines)


def find_places(probe: Prober, failing: Failing, clues: Clues) -> list[Place]:
    case, outcome, toolchain = failing.case, failing.outcome, failing.case.toolchain
    last_step: Step = "import" if outcome.stage == "import" else "build"
    folders, timeout = IMPORTERS + LOWERINGS + PASSES, probe.usual_timeout(case)
    watched = watch_lines(case, folders, last_step, outcome.seconds if outcome.symptom == "hang" else timeout)
    if watched is None or toolchain is None:
        return []
    operators = {node.op for node in case.model.graph.nodes}
    controls = control_cases(without_own_passes(case))
    control = min(controls, key=lambda other: any(node.op in operators for node in other.model.graph.nodes))
    ordinary = watch_lines(control, folders, last_step, timeout)
    evidence = _Evidence(failing, clues, watched, ordinary.lines if ordinary else ())
    return [replace(place, url=url_of(place, toolchain, watched.package)) for place in evidence.places()]


class _Evidence:
    def __init__(self, failing: Failing, clues: Clues, watched: Watched, ordinary: tuple[Line, ...]) -> None:
        self._failing, self._clues, self._watched = failing, clues, watched
        self._frames = frames_in(failing.outcome.error_text or "") if failing.outcome.symptom == "error" else []
        self._functions: dict[Definition, _Function] = {}
        usual = {(line.file, line.number) for line in ordinary}
        for line in watched.lines:
            if definition := definition_at(watched.package, line.file, line.number):
                function = self._functions.setdefault(definition, _Function(definition))
                function.lines.append(line)
                function.unusual += (line.file, line.number) not in usual
        self._raised_at = {found: frame.line for frame in self._frames if (found := self._definition_of(frame))}

    def places(self) -> list[Place]:
        origin, stage = self._clues.origin, self._failing.outcome.stage
        importer, lowering, passes = list(self._in_importer()), list(self._in_lowering()), list(self._in_passes())
        stop, is_alone = list(self._where_it_stopped()), len(self._failing.nodes) == 1
        if origin == "importer" or (origin is None and stage == "import"):
            groups = [importer, stop]
        elif origin == "legalisation" or (origin is None and self._stopped_in_lowering()):
            groups = [lowering, stop]
        elif origin == "codegen":
            groups = [stop, lowering if stage == "codegen" and is_alone else []]
        elif origin is not None or stage == "pass" or passes or not is_alone:
            groups = [stop, passes]
        else:  # One operator fails on its own, so the functions that handle it are all that there is to suspect.
            groups = [stop, importer if stage != "codegen" else [], lowering]
        groups = [group for group in groups if group]
        unique: dict[tuple[str | None, str | None], Place] = {}
        for place in [group[0] for group in groups] + [place for group in groups for place in group[1:]]:
            unique.setdefault((place.file, place.function), place)
        places = list(unique.values())[:MOST_PLACES]
        own = {"importer": importer, "legalisation": lowering}.get(origin or "")
        if own and is_alone and not self._stopped_in_native_code():
            places[0] = replace(places[0], confidence="likely")
        return places

    def _stopped_in_native_code(self) -> bool:
        """C++ that fails may be too strict, or may have been given bad arguments. No experiment has told which."""
        if self._failing.outcome.symptom == "mismatch" or any(map(_gave_up, self._functions.values())):
            return False
        return not (self._frames and self._definition_of(self._frames[-1]))

    def _in_importer(self) -> Iterator[Place]:
        functions = [f for f in self._functions.values() if f.definition.file.startswith(IMPORTERS)]
        if missing := unsupported_operators(self._failing.outcome.message):
            why = f"This is the importer's table of converters, and it has none for {', '.join(missing)}."
            yield from (self._place(f, why) for f in functions if "convert_map" in (f.definition.name or ""))
            return
        graph, first = self._failing.case.model.graph, self._failing.outcome.node or self._clues.at_fault
        own = [f for f in functions if not f.is_ordinary and f.lines[0].node in graph.position]
        converters: dict[str, _Function] = {}
        for function in sorted(own, key=lambda function: function.lines[0].node != first):
            converters.setdefault(function.lines[0].node or "", function)
        for node, function in converters.items():
            yield self._place(function, f"It converts {graph.node(node).op}.")
            yield from self._helpers([f for f in own if f.lines[0].node == node and f is not function], function)

    def _in_lowering(self) -> Iterator[Place]:
        own = [f for f in self._functions.values() if f.definition.file.startswith(LOWERINGS) and not f.is_ordinary]
        own = [function for function in own if function.definition in self._raised_at] or own
        own = [function for function in own if _gave_up(function) and self._stopped_in_lowering()] or own
        entries = [f for f in own if not f.definition.file.startswith(TOPI) and not _is_in_shared_file(f)]
        for function in entries:
            gave_up = "It returned its call unchanged, so the operator got no kernel."
            yield self._place(
                function, gave_up if _gave_up(function) else "It lowers an operator of the reduced model."
            )
        yield from self._helpers([f for f in own if f.definition.file.startswith(TOPI)], None)

    def _stopped_in_lowering(self) -> bool:
        gave_up = any(map(_gave_up, self._functions.values())) and self._failing.outcome.stage == "codegen"
        return gave_up or any(definition.file.startswith(LOWERINGS) for definition in self._raised_at)

    def _helpers(self, functions: list[_Function], caller: _Function | None) -> Iterator[Place]:
        whose = f"It runs for {caller.definition.name if caller else 'the reduced model'}"
        for function in functions:
            is_shared = _is_in_shared_file(function) or function.definition.mentions > MOST_MENTIONS
            if function.definition in self._raised_at or not (is_shared or "__" in (function.definition.name or "")):
                yield self._place(function, f"{whose}, and not for an ordinary operator.")

    def _in_passes(self) -> Iterator[Place]:
        for name, why in self._clues.passes.items():
            own = [f for f in self._functions.values() if f.lines[0].pass_name == name and not _is_in_shared_file(f)]
            own = [function for function in own if function.definition.file.startswith(PASSES) and function.unusual]
            own.sort(key=lambda function: (function.definition not in self._raised_at, -function.unusual))
            yield from (self._place(function, f"{why} This function ran in that pass.") for function in own)
            if not own and not CHECKER.search(name):
                file = self._file_of_pass(name)
                yield Place(file, name, None, f"{why} The file has the name of that pass." if file else why)

    def _file_of_pass(self, name: str) -> str | None:
        """Take only a file with exactly the pass's name. A similar name is often another pass's."""
        family, _, bare = name.rpartition(".")
        folder = family or self._failing.case.backend.name
        files = [
            file
            for file in self._watched.native_files
            if posixpath.basename(file).replace("_", "") == f"{bare.lower()}.cc" and folder in posixpath.dirname(file)
        ]
        return files[0] if len(files) == 1 else None

    def _where_it_stopped(self) -> Iterator[Place]:
        """Yield the innermost function of the traceback that does more than check."""
        is_crash = self._failing.outcome.symptom == "crash"
        frames = frames_in(self._watched.crash_stack)[::-1] if is_crash else self._frames
        if frames and (definition := self._definition_of(frames[-1])):
            if not CHECKER.search(f"{definition.file} {definition.name}"):
                yield self._place(self._functions.get(definition, _Function(definition)), "")
            return
        if len(frames) > 1 and not frames[-1].function:  # Relay gives the function and the file as two frames.
            frames = [*frames[:-2], replace(frames[-1], function=frames[-2].function)]
        for frame in takewhile(lambda frame: not frame.file.endswith(".py"), reversed(frames)):
            raises = frame is frames[-1] and not is_crash
            further_in = f"TVM {'crashed' if is_crash else 'raised the error'} in it, or in a function that it called."
            place = _native_place(frame, "It raises the error." if raises else further_in)
            if not place or CHECKER.search(f"{place.file} {place.function}"):
                continue
            if place.file or not PLUMBING.search(place.function or ""):
                yield place
                return

    def _definition_of(self, frame: Frame) -> Definition | None:
        inside = re.search(r"(?:^|.*/)tvm/(.*\.py)$", frame.file)
        return definition_at(self._watched.package, inside[1], frame.line) if inside and frame.line else None

    def _place(self, function: _Function, why: str) -> Place:
        found = function.definition
        if raised_at := self._raised_at.get(found):
            is_last = self._definition_of(self._frames[-1]) == found
            why += " It raises the error." if is_last else " The error comes from a call on this line."
        gave_up_at = next((line.number for line in function.lines if line.returns_its_call), None)
        listing = Listing(found.lines.start, found.text, tuple(sorted({line.number for line in function.lines})))
        line = raised_at or (gave_up_at if _gave_up(function) else None) or found.line
        return Place(PACKAGE + found.file, found.name, line, why.strip(), listing=listing)


def _gave_up(function: _Function) -> bool:
    return function.definition.file.startswith(LOWERINGS) and any(line.returns_its_call for line in function.lines)


def _is_in_shared_file(function: _Function) -> bool:
    return posixpath.basename(function.definition.file) in SHARED_FILES


def _native_place(frame: Frame, why: str) -> Place | None:
    file, name = NATIVE_FILE.match(posixpath.normpath(frame.file)), NATIVE_NAME.search(frame.function)
    if not (file or name):
        return None
    return Place(file[1] if file else None, name[1] if name else None, (frame.line or None) if file else None, why)
