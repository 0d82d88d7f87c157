"""The errors that users meet. Any other exception is a bug of ours."""


class TriageError(Exception):
    """Something stopped the work, and the message says what in one clear sentence."""


class InputError(TriageError, ValueError):
    """The model, the inputs or the options are at fault."""


class ToolchainError(InputError):
    """The TVM that was asked for cannot be found, made or started."""
