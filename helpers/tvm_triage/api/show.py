"""Pictures and tables for notebooks. They also show in a saved, untrusted one."""

from tvm_triage.views.figures import plot_errors as errors_along_graph
from tvm_triage.views.figures import plot_sample as values
from tvm_triage.views.figures import plot_timeline as timeline
from tvm_triage.views.graph import show_errors as errors_on_graph
from tvm_triage.views.graph import show_graph as graph
from tvm_triage.views.logs import show_log as log
from tvm_triage.views.passes import show_diff as diff
from tvm_triage.views.passes import show_trace as passes

__all__ = ["diff", "errors_along_graph", "errors_on_graph", "graph", "log", "passes", "timeline", "values"]
