"""Runs under the toolchain's Python.

Relay builds live in old environments, so this package needs only Python 3.8, numpy, onnx and TVM,
and imports nothing from the rest of tvm_triage.
"""
