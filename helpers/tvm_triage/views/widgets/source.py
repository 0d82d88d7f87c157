"""What the explorer asks of a report."""

from typing import Protocol

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.probe.outcome import Outcome

NOT_LIVE = "This report was loaded from a file, without its model"


class Source(Protocol):
    @property
    def diagnosis(self) -> Diagnosis: ...

    @property
    def case(self) -> object | None:
        """None once loaded from JSON, and then none of the methods is called."""

    def probe_alone(self, node: str) -> Outcome: ...

    def node_ir(self, node: str) -> str: ...

    def outline(self) -> bytes | None: ...

    def zip_bytes(self) -> bytes: ...
