"""The parts of the evaluator of TIR. `../tir.py` is its entrance, and explains how it works."""
