"""The steps of a diagnosis, one at a time."""

import difflib
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from tvm_triage.api.options import BuildOptions, LoadedCase, Options, make_case, rebuilt, timeout_for
from tvm_triage.diagnosis.comparison import HEADINGS, compare_toolchains
from tvm_triage.errors import InputError
from tvm_triage.formats.graph import Graph
from tvm_triage.probe import case as plain
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Gate, Prober
from tvm_triage.runtime import pool
from tvm_triage.search.controls import about_unknown_pass, unknown_passes
from tvm_triage.search.numerics import Numerics, look_right, measure_errors, sample_of
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Oracle
from tvm_triage.search.passes import PassBisection, bisect_passes
from tvm_triage.search.schedules import ScheduleBisection, bisect_schedule, diff_of_last_step

if TYPE_CHECKING:
    from tvm_triage.views.table import Table


class Case(LoadedCase):
    """A model, its inputs and how to build it. It takes the options of diagnose(), and never changes."""

    def __init__(
        self, model: Any, inputs: Any = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> None:
        with pool.closed_on_interrupt():
            self._case, self._timeout = make_case(model, inputs, options), timeout_for(model, timeout)

    @property
    def nodes(self) -> list[str]:
        """The names of the nodes, in an order that they can run in."""
        return self._case.nodes

    @property
    def graph(self) -> Graph:
        return self._case.model.observed_graph()

    def text(self) -> str:
        return self._case.model.text()

    def value(self, tensor: str) -> Any:
        """Return the reference's value of any tensor."""
        return self._case.model.value(tensor)

    def cut(self, nodes: Iterable[str], *, static: bool = False) -> "Case":
        """Return a case of only these nodes, with real values for their inputs. `static` pins symbolic sizes."""
        names, graph = [nodes] if isinstance(nodes, str) else list(nodes), self._case.model.graph
        if not names:
            raise InputError("A cut needs at least one node.")
        for name in names:
            if name not in graph.position:
                close = difflib.get_close_matches(str(name), graph.names, n=1)
                raise InputError(f"There is no node {name!r}{f'; did you mean {close[0]!r}?' if close else '.'}")
        return wrapped(self._case.cut(names, static=static), self._timeout)

    def with_build(self, **options: Unpack[BuildOptions]) -> "Case":
        return wrapped(rebuilt(self._case, options), self._timeout)

    @pool.closed_on_interrupt()
    def probe(self, *, trace: bool = False, skip: Iterable[str] = (), limit: int = 0) -> Outcome:
        """Import, build, run and compare. Of the runs of the passes in `skip`, only the first `limit` are run.

        With `trace`, the outcome has every pass run with its IR, and TVM's log if log_debug is set.
        """
        reference = self._case.model.reference()
        if reference.rejected:
            return Outcome("model", "error", reference.problem, reference.problem, signature="model")
        passes = (skip,) if isinstance(skip, str) else tuple(skip)
        probe = Prober(self._timeout)
        for name, near in unknown_passes(probe, self._case, passes + self._case.build.disabled_passes).items():
            if near and name in passes:
                raise InputError(about_unknown_pass(name, near))
            warnings.warn(about_unknown_pass(name, near), stacklevel=3)
        return probe(self._case, detail=trace, gate=Gate(passes, limit))

    @pool.closed_on_interrupt()
    def imported(self) -> str:
        """Return the IR that TVM's importer makes, or its error."""
        outcome = Prober(self._timeout)(self._case, until="import", detail=True)
        return outcome.imported or outcome.message

    @pool.closed_on_interrupt()
    def bisect_operators(self) -> "Case":
        """Reduce the case to the few nodes that fail in the same way."""
        oracle = Oracle.of(Prober(self._timeout), self._case, self._failure())
        return wrapped(bisect_operators(oracle).case, self._timeout)

    @pool.closed_on_interrupt()
    def bisect_passes(self) -> PassBisection:
        """Find the pass run with which the failure begins, and the fewest passes to skip to remove it."""
        return bisect_passes(Prober(self._timeout), self._case, self._failure(trace=True))

    @pool.closed_on_interrupt()
    def bisect_schedule(self) -> ScheduleBisection:
        """Find the fewest steps of the script's schedule that still fail. The last of them is the first bad one."""
        if not self._case.build.schedule:
            raise InputError("This case has no schedule. One comes from a script, through run().")
        oracle = Oracle.of(Prober(self._timeout), self._case, self._failure())
        found = bisect_schedule(oracle)
        return replace(found, diff=diff_of_last_step(oracle.try_case(oracle.best.case, detail=True)[1].trace))

    @pool.closed_on_interrupt()
    def measure_errors(self) -> Numerics:
        """Measure each node's error alone and in the graph, and take a sample of the first wrong output."""
        wrong = self.probe().judgement.wrong
        errors = measure_errors(Prober(self._timeout), self._case, self.nodes).errors
        sample = sample_of(wrong[0], of_reduced_model=False) if wrong else None
        return Numerics(errors, sample, hides_fault=bool(wrong) and look_right(errors, set(self.nodes)))

    @pool.closed_on_interrupt()
    def compare_toolchains(self, toolchains: Iterable[str] | None = None) -> "Table":
        """Try the case on other TVMs. By default, on all that are installed."""
        from tvm_triage.views.table import Table

        return Table(HEADINGS, compare_toolchains(Prober(self._timeout), self._case, toolchains))

    def _failure(self, trace: bool = False) -> Outcome:
        outcome = self.probe(trace=trace)
        if not outcome.failed or outcome.stage == "model":
            raise InputError(f"TVM has no failure here to bisect: this case {outcome!r}")
        return outcome

    def __repr__(self) -> str:
        return repr(self._case)


def wrapped(case: plain.Case, timeout: float | None) -> Case:
    """Return the public Case for an internal one, whose model is already loaded."""
    public = Case.__new__(Case)
    public._case, public._timeout = case, timeout
    return public
