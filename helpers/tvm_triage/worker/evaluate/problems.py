"""The reasons why a graph has no reference value."""

from __future__ import annotations


class CannotEvaluate(Exception):
    """The module uses something that we cannot compute. This says nothing about the module or its inputs."""


class UndefinedResult(Exception):
    """These inputs are invalid for the module, or its result for them is undefined."""


class UnknownCall(Exception):
    """We do not know the right value of one call, so it takes TVM's. This never leaves the evaluator."""


def known(condition: object) -> None:
    if not condition:
        raise UnknownCall


def defined(condition: object, otherwise: str) -> None:
    if not condition:
        raise UndefinedResult(otherwise)
