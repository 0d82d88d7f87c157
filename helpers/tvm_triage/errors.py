"""The errors that users see. Any other exception is a bug in tvm-triage."""


class TriageError(Exception):
    """tvm-triage cannot continue. The message says why."""


class InputError(TriageError, ValueError):
    """The model, the inputs or the options are at fault."""

    def _render_traceback_(self) -> "list[str]":
        """IPython shows this in place of the traceback, whose frames would not help the user."""
        return [f"{type(self).__name__}: {self}"]


class ToolchainError(InputError):
    """The TVM that was asked for cannot be found, made or started."""


class DeviceError(TriageError):
    """A GPU or a board is busy, or cannot be reached. That is never a finding."""

    def __init__(self, sentence: str, details: str = "") -> None:
        """`details` can hold an address, and so must not be shared."""
        super().__init__(f"{sentence} {details}".rstrip())
        self.sentence, self.details = sentence, details
