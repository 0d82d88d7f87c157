"""Corrections to TVM's importers. A recipe holds the text of these files.

Each correction is a context manager around the importer's call. It may use only TVM, numpy and the model's framework.
derived_sizes.py mends PyTorch's loader instead, and the worker uses it too.
"""
