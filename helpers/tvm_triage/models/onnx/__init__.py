"""ONNX as a model."""
