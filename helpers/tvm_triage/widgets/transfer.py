"""Files to and from the browser, over the kernel's own connection."""

import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anywidget
from traitlets import Int, Unicode

from tvm_triage.errors import InputError
from tvm_triage.widgets.panel import Panel, static


class Download(anywidget.AnyWidget):
    """A button that makes a file when it is pressed, and downloads it."""

    _esm = static("download.js")
    label = Unicode().tag(sync=True)

    def __init__(self, panel: Panel, label: str, name: str, make: Callable[[], bytes]) -> None:
        super().__init__(label=label)
        self._name, self._make = name, make
        self.on_msg(lambda *_: panel.attempt(partial(panel.in_background, self._deliver)))

    def _deliver(self) -> None:
        buffers = []
        try:
            buffers = [self._make()]
        finally:
            # Also after an error, which the panel shows, so that the button stops waiting.
            self.send({"name": self._name}, buffers)


class Upload(anywidget.AnyWidget):
    """Uploads files in pieces. ipywidgets' upload sends one message, and Jupyter disconnects above 10 MB."""

    _esm = static("upload.js")
    value = Int()
    """Counts the uploads. A file of the same name changes no other field of a form."""

    def __init__(self, panel: Panel, received: Callable[[list[Path]], None]) -> None:
        super().__init__()
        self._received = received
        self.on_msg(lambda _, message, buffers: panel.attempt(partial(self._take, message, buffers)))

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="tvm-triage-upload-")

    def _take(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if "done" in message:
            paths = [self._path("files", name) for name in message["done"]]
            self.value += 1
            for path in dict.fromkeys(paths):  # A run must never read half of a file.
                self._path("pieces", path.name).replace(path)
            self._received(paths)
            return
        stored = False
        try:
            with self._path("pieces", message["name"]).open("ab" if message["offset"] else "wb") as file:
                file.writelines(buffers)
            stored = True
        except OSError as error:
            raise InputError(f"The upload of {message['name']!r} could not be stored: {error.strerror}.") from None
        finally:
            self.send({"stored": stored})

    def _path(self, state: str, name: str) -> Path:
        Path(self._folder.name, state).mkdir(exist_ok=True)
        return Path(self._folder.name, state, Path(name).name)
