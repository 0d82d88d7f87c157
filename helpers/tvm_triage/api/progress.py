"""Shows progress on standard error, or in a notebook's cell."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from tvm_triage.errors import InputError
from tvm_triage.runtime.stopping import Stopped, stopping_when
from tvm_triage.wording import printable

if TYPE_CHECKING:
    from tvm_triage.diagnosis.findings import Diagnosis
    from tvm_triage.diagnosis.progress import Progress, Watcher


_install_watcher: ContextVar["Watcher | None"] = ContextVar("install_watcher", default=None)


class _InstallStopped(Stopped):
    """Its text is the name of the toolchain."""


class ProgressLine:
    """One line that rewrites itself in a terminal or a notebook. Elsewhere each step gets a line."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._step = ""
        self._lock = threading.Lock()

    def show(self, step: str, detail: str = "") -> None:
        step = printable(step)[:100]
        with self._lock:
            if self._bar is None:
                self._bar = _new_bar()
            if self._bar is not None:
                self._bar.set_description_str(f"{step}{detail}")
            elif step != self._step:
                print(f"{step}{detail}", file=sys.stderr, flush=True)
            self._step = step

    def keep(self, text: str) -> None:
        """Print a line that stays."""
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            print(printable(text), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _NotebookOutput:
    """An output that vanishes at the end. On standard error, the line would leave an empty pink bar behind."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def set_description_str(self, text: str) -> None:
        self._output.update({"text/plain": text}, raw=True)

    def show_html(self, html: str) -> None:
        self._output.update({"text/html": html}, raw=True)

    def close(self) -> None:
        self._output.update({}, raw=True)


class _EarlyResults:
    """Shows each result as soon as it is known: the growing report in a notebook, and single lines elsewhere."""

    def __init__(self, line: ProgressLine) -> None:
        self._line, self._lock = line, threading.Lock()
        self._shown: Diagnosis | None = None
        self._output: _NotebookOutput | None = None
        self._printed: set[str] = set()

    def show(self, diagnosis: "Diagnosis") -> None:
        from tvm_triage.diagnosis.summary import news

        with self._lock:
            if diagnosis is self._shown:
                return
            self._shown = diagnosis
            if _is_in_notebook():
                from tvm_triage.views.report import to_html

                self._output = self._output or _NotebookOutput()
                self._output.show_html(to_html(diagnosis, running=True))
                return
            for text in news(diagnosis):
                if text not in self._printed:
                    self._printed.add(text)
                    self._line.keep(text)

    def close(self) -> None:
        if self._output:
            self._output.close()


def _is_in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _new_bar() -> Any:
    if sys.stderr.isatty():
        from tqdm import tqdm

        return tqdm(bar_format="{desc} [{elapsed}]", leave=False)
    return _NotebookOutput() if _is_in_notebook() else None


@contextmanager
def watching(progress: "bool | Watcher") -> Iterator["Watcher | None"]:
    def watch(state: "Progress") -> None:
        suspects = f", suspects: {len(state.suspects)}" if state.suspects else ""
        line.show(state.activity, f" (probes: {state.probes}{suspects})")
        if state.so_far:
            results.show(state.so_far)

    with closing(ProgressLine()) as line, closing(_EarlyResults(line)) as results:
        yield progress if callable(progress) else watch if progress else None


@contextmanager
def preparing(progress: "bool | Watcher", stop: threading.Event | None) -> Iterator[None]:
    """Let the caller watch and stop an install in this block. A budget does not stop one: it would never finish."""
    token = _install_watcher.set(progress if callable(progress) else None)
    try:
        with stopping_when(stop.is_set if stop else bool):
            yield
    except _InstallStopped as stopped:
        what = f"The install of the {stopped} toolchain was stopped, so nothing was diagnosed."
        raise InputError(f"{what} The next run starts the install again.") from None
    except Stopped:
        raise InputError("The search was stopped before there was a verdict.") from None
    finally:
        _install_watcher.reset(token)


@contextmanager
def installing(toolchain: str) -> Iterator[Callable[[str], None]]:
    def show(step: str) -> None:
        if watcher := _install_watcher.get():
            from tvm_triage.diagnosis.progress import Progress

            watcher(Progress(f"installing the {toolchain} toolchain, which is done once and takes minutes: {step}", 0))
        else:
            line.show(f"{toolchain}: {step}")

    with closing(ProgressLine()) as line:
        try:
            yield show
        except Stopped:
            raise _InstallStopped(toolchain) from None
