"""Disguises the user's code in a build: a script's passes, arguments, functions and schedule, and a prepare file."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tvm_triage.backends.build import Build
from tvm_triage.export.names import with_new_names
from tvm_triage.worker.capture.messages import Expression, ScriptPass
from tvm_triage.worker.disguise import Disguise
from tvm_triage.worker.kernel_messages import ScheduleStep
from tvm_triage.worker.protocol import Code

PUBLIC_TEXT = re.compile(r"(?s).?|(?:u?int|b?float)\d+|bool|main|llvm|(?:relax|tirx?|nn)\.[a-z][a-z0-9_.]*")
CALLED_BY_TVM = re.compile(r"__\w+__|(?:visit|transform|_impl)(?:_\w+)?|callback|pattern|apply|prepare")
LARGEST_PLAIN_INTEGER, LONGEST_PLAIN_LIST = 16, 8
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def disguised_build(build: Build, disguise: Disguise, model_names: Collection[str]) -> Build:
    """Return the build without comments and docstrings. A string among `model_names` is a name, and not a value."""
    own_passes = [step.name for step in build.script_passes if step.expression.is_own]
    editor = _Editor(disguise, {*model_names, *own_passes}, list(_sources(build)))
    within = with_new_names(disguise.names)

    def rename(name: str) -> str:
        return disguise.name(name) if name in own_passes else name

    def step_of_schedule(step: ScheduleStep) -> ScheduleStep:
        """Only an annotation can hold any value. The other arguments are blocks, sizes and TVM's own words."""
        text = editor.edited(step.text) if ".annotate(" in step.text else step.text
        text = re.sub(r"""(?<=["'])[^"'\n]+(?=["'][,)\]])""", lambda found: within(found[0]), text)
        return replace(step, text=text, needs=editor.code(step.needs))

    def script_pass(step: ScriptPass) -> ScriptPass:
        context = step.context and replace(step.context, config=editor.arguments(step.context.config))
        return replace(step, name=rename(step.name), expression=editor.argument(step.expression), context=context)

    build = replace(
        build,
        prepare=build.prepare and editor.edited(build.prepare) + "\n",
        entry=build.entry and within(build.entry),
        command=tuple(map(within, build.command)),
        fail_regex=build.fail_regex and within(build.fail_regex),
        importer_arguments=editor.arguments(build.importer_arguments),
    )
    if not build.is_recorded:
        return build
    return replace(
        build,
        setup=tuple(map(editor.argument, build.setup)),
        script_passes=tuple(map(script_pass, build.script_passes)),
        schedule=tuple(map(step_of_schedule, build.schedule)),
        disabled_passes=tuple(map(rename, build.disabled_passes)),
        config=editor.arguments(build.config),
        build_arguments=editor.arguments(build.build_arguments),
        executor_options={name: editor.arguments(options) for name, options in build.executor_options.items()},
    )


def _sources(build: Build) -> Iterator[str]:
    values = [*build.setup, *(step.expression for step in build.script_passes)]
    values += [
        value for group in (build.importer_arguments, build.config, build.build_arguments) for value in group.values()
    ]
    yield build.prepare or ""
    yield from (line for step in build.schedule for line in step.needs.lines)
    for value in values:
        if isinstance(value, Expression):
            yield from (*value.needs.lines, value.text)


class _Editor(ast.NodeTransformer):
    def __init__(self, disguise: Disguise, names: Collection[str], sources: list[str]) -> None:
        self._disguise, self._names = disguise, names
        nodes = [node for source in sources for node in ast.walk(_parsed(source) or ast.Pass())]
        methods = [m for c in nodes if isinstance(c, ast.ClassDef) for m in c.body if isinstance(m, DEFINITIONS)]
        stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        variables = {node.id for node in stored if isinstance(node, ast.Name)}
        variables |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        variables |= {node.name for node in nodes if isinstance(node, DEFINITIONS)}
        members = {n.attr for n in stored if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "self"}
        members |= {method.name for method in methods}
        self._variables = {name for name in variables if not CALLED_BY_TVM.fullmatch(name)}
        self._members = {name for name in members if not CALLED_BY_TVM.fullmatch(name)}

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        return {key: self.argument(value) for key, value in given.items()}

    def argument(self, value: Any) -> Any:
        if isinstance(value, Expression):
            return replace(value, text=self.edited(value.text), needs=self.code(value.needs))
        if isinstance(value, dict):
            return {self.argument(key): self.argument(item) for key, item in value.items()}
        return self._literal(value) if isinstance(value, str) else value

    def code(self, code: Code) -> Code:
        return Code(code.imports, tuple(map(self.edited, code.lines)))

    def edited(self, source: str) -> str:
        tree = _parsed(source)
        return ast.unparse(self.visit(tree)) if tree else source

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Expr(ast.Constant(str())):  # A docstring.
                return ast.Pass()
            case ast.Constant(value):
                return ast.Constant(self._literal(value))
            case ast.List() if (array := _array(node)) is not None:
                label = f"a list of {array.size} numbers (value {len(self._disguise.found_values)})"
                return ast.parse(repr(self._disguise.value(label, array).tolist()), mode="eval").body
        self._rename(node)
        node = self.generic_visit(node)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not isinstance(statement, ast.Pass)] or body[:1]
        return node

    def _rename(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name) | ast.arg(name) if name in self._variables:
                setattr(node, "id" if isinstance(node, ast.Name) else "arg", self._disguise.name(name))
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) if name in self._variables:
                node.name = self._disguise.name(name)
            case ast.Attribute(_, name) if name in self._members:
                node.attr = self._disguise.name(name)
            case ast.Global(names) | ast.Nonlocal(names):
                node.names = list(map(self._variable, names))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in self._variables:
                for keyword in node.keywords:
                    keyword.arg = keyword.arg and self._variable(keyword.arg)

    def _variable(self, name: str) -> str:
        return self._disguise.name(name) if name in self._variables else name

    def _literal(self, value: Any) -> Any:
        change: Callable[[Any], Any] = self._disguise.name if value in self._names else self._disguise.literal
        is_plain = PUBLIC_TEXT.fullmatch(value) if type(value) is str else type(value) not in (int, float, bytes)
        return value if is_plain or (type(value) is int and value <= LARGEST_PLAIN_INTEGER) else change(value)


def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except SyntaxError:  # Such as the title of a statement.
        return None


def _array(node: ast.List) -> Any:
    """Return the numbers of a long list, which count as one value. None for any other list."""
    try:
        array = np.array(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" and array.size > LONGEST_PLAIN_LIST else None
