"""Carries values from the kernel to a script, through files. Only that script reads them."""

from __future__ import annotations

import inspect
import os
import pickle
import re
import sys
import warnings
from pathlib import Path
from typing import Any, Callable, Mapping

from .messages import DIFFERS, CannotHandOver

PASS_MODULES = [f"tvm.{name}.transform" for name in ("relax", "relay", "tirx", "tir", "s_tir", "ir")]


def classes_of(value: Any) -> set[tuple[str, str]]:
    """Return the package and the name of each class of the value, so that we need not import the package."""
    return {(package_of(kind), kind.__name__) for kind in type(value).__mro__}


def package_of(named: Any) -> str:
    name = named.__name__ if inspect.ismodule(named) else getattr(named, "__module__", None)
    return str(name).partition(".")[0].replace("tvm_ffi", "tvm")


def is_tvms(value: Any) -> bool:
    return any(package == "tvm" for package, _ in classes_of(value))


def is_ir(value: Any) -> bool:
    return bool(classes_of(value) & {("tvm", "IRModule"), ("tvm", "BaseFunc")})


def is_tvm_tensor(value: Any) -> bool:
    return is_tvms(value) and hasattr(type(value), "numpy")


def target_text(target: Any) -> str:
    text, host = str(target), target.host
    if target.kind.name == "llvm" and text == str(type(target)("llvm")):  # TVM prints all the defaults too.
        return "llvm"
    return text if host is None or text.startswith("{") else f"{text} -host='{host}'"


def pass_names(passes: Any) -> Any:
    if ("tvm", "Pass") not in classes_of(passes):
        return [pass_names(member) for member in passes]
    return pass_names(passes.passes) if hasattr(passes, "passes") else str(passes.info.name)


def in_child(path: Path, make_text: Callable[[], str]) -> None:
    """Write the text from a forked process. There TVM cannot crash the kernel, nor change the user's objects."""
    if not hasattr(os, "fork"):
        path.write_text(make_text(), encoding="utf-8")
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # A kernel has threads, which the child does not need.
        pid = os.fork()
    if pid == 0:
        try:
            path.write_text(make_text(), encoding="utf-8")
            os._exit(0)
        except Exception as error:
            path.write_text(f"{type(error).__name__}: {error}", encoding="utf-8", errors="replace")
        finally:
            os._exit(1)
    status = os.waitpid(pid, 0)[1]
    if status:
        has_said_why = os.WIFEXITED(status) and path.exists()
        raise CannotHandOver(path.read_text(encoding="utf-8") if has_said_why else "TVM crashes when it saves it.")


class Saver(pickle.Pickler):
    """TVM's own pickles lose the code of a pass and of a library in silence, so only known kinds are let through."""

    def __init__(self, file: Any, namespace: Mapping[str, Any], may_guess: bool) -> None:
        """With `may_guess`, a pass whose arguments we do not know gets its default ones."""
        super().__init__(file, protocol=4)
        self._path, self._namespace, self._may_guess = file.name, namespace, may_guess
        self._parts = 0
        self.names: list[str] = []
        """The notebook's own classes and functions that the value refers to."""
        self.packages: set[str] = set()

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if inspect.isclass(value) or inspect.isfunction(value):
            self.packages.add(package_of(value))
            return self._own_name(value) if value.__module__ == "__main__" else None
        classes = classes_of(value)
        if classes & {("torch", "ExportedProgram"), ("torch", "ScriptModule")}:
            kind, path = "export" if ("torch", "ExportedProgram") in classes else "jit", self._new_path(".pt2")
            self.packages.add("torch")
            getattr(sys.modules["torch"], kind).save(value, str(path))
            return "torch", kind, str(path)
        return self._of_tvm(value, classes) if is_tvms(value) else None

    def _own_name(self, value: Any) -> tuple[Any, ...]:
        name = value.__qualname__
        if self._namespace.get(name) is not value:
            raise CannotHandOver(name)
        self.names.append(name)
        return "own", name

    def _of_tvm(self, value: Any, classes: set[tuple[str, str]]) -> tuple[Any, ...]:
        if is_ir(value):
            path = self._new_path(".json")
            in_child(path, lambda: sys.modules["tvm"].ir.save_json(value))
            return "ir", str(path)
        if is_tvm_tensor(value):
            return "tensor", value.numpy(), value.device
        if ("tvm", "Device") in classes and (device := re.fullmatch(r"(\w+)[:(](\d+)\)?", str(value))):
            return "device", device[1], int(device[2])
        if ("tvm", "Target") in classes:
            return "target", target_text(value)
        if ("tvm", "Pass") in classes:
            return self._pass(value)
        if classes & {("tvm", "Array"), ("tvm", "Map"), ("tvm", "String")}:
            return "plain", (dict if ("tvm", "Map") in classes else str if isinstance(value, str) else list)(value)
        raise CannotHandOver(type(value).__name__)

    def _pass(self, value: Any) -> tuple[Any, ...]:
        """A pass knows its name, but not the arguments that it was made with."""
        name = str(value.info.name)
        if name == "sequential" and not value.info.opt_level and not value.info.required:
            return "sequence", list(value.passes)
        for home in filter(sys.modules.__contains__, PASS_MODULES):
            make = getattr(sys.modules[home], name.rpartition(".")[2], None)
            if make and (self._may_guess or not inspect.signature(make).parameters):
                made = make()
                if type(made) is type(value) and str(made.info.name) == name:
                    return "pass", make
        raise CannotHandOver(name)

    def _new_path(self, suffix: str) -> Path:
        self._parts += 1
        return Path(f"{self._path}.{self._parts}{suffix}")


class _Loader(pickle.Unpickler):
    def persistent_load(self, saved: tuple[Any, ...]) -> Any:
        kind, first, *more = saved
        if kind == "own":
            return getattr(sys.modules["__main__"], first)
        if kind == "torch":
            import torch

            return getattr(torch, first).load(*more)
        import tvm

        makers: dict[str, Any] = {
            "ir": lambda path: tvm.ir.load_json(Path(path).read_text(encoding="utf-8")),
            "tensor": getattr(tvm.runtime, "tensor", None) or tvm.nd.array,
            "device": tvm.device,
            "target": tvm.target.Target,
            "sequence": tvm.transform.Sequential,
            "pass": lambda make: make(),
            "plain": lambda value: value,
        }
        return makers[kind](first, *more)


def carried(path: str) -> Any:
    with Path(path).open("rb") as file:
        return _Loader(file).load()


def checked(remade: Any, path: str) -> Any:
    """Keep a value that the script has made again only if the notebook holds the same one."""
    live = carried(path)
    if _is_same(remade, live):
        return remade
    print(DIFFERS)
    return live


def _is_same(one: Any, other: Any) -> bool:
    if is_ir(one) and is_ir(other):
        equal = getattr(sys.modules["tvm"].ir, "structural_equal", None) or sys.modules["tvm_ffi"].structural_equal
        return bool(equal(one, other, True))
    if isinstance(one, dict) and isinstance(other, dict):
        return list(one) == list(other) and _is_same(list(one.values()), list(other.values()))
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if is_tvm_tensor(one) and is_tvm_tensor(other):
        one, other = one.numpy(), other.numpy()
    if hasattr(one, "tobytes") and hasattr(other, "tobytes"):
        return bool((one.shape, one.dtype, one.tobytes()) == (other.shape, other.dtype, other.tobytes()))
    return (
        type(one) is type(other) and (is_tvms(one) or type(one) in (bool, int, float, str)) and str(one) == str(other)
    )
