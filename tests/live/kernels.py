"""Real Jupyter kernels for tests: our own Python, and the old Python of a managed toolchain."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from tvm_triage.cli import main
from tvm_triage.runtime import toolchains

TIMEOUT = 1800


class Kernel:
    def __init__(self, client):
        self._client = client

    def run(self, code):
        """Return all that the cell shows as text, with its error. `html` is then that of its result."""
        texts, self.html, self.error = [], "", None

        def read(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                texts.append(content["text"])
            elif kind == "execute_result":
                texts.append(content["data"]["text/plain"])
                self.html = content["data"].get("text/html", "")
            elif kind == "error":
                self.error = content["ename"]
                texts.append(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"])))

        self._client.execute_interactive(code, output_hook=read, timeout=TIMEOUT, stop_on_error=False)
        return "".join(texts)

    def passes(self, code):
        shown = self.run(code)
        assert not self.error and "UsageError" not in shown, shown
        return shown

    def fails(self, code):
        shown = self.run(code)
        assert self.error, shown
        return shown

    def value(self, expression):
        return json.loads(self.passes(f"print(__import__('json').dumps({expression}))").splitlines()[-1])

    def triage(self, cell=None):
        """Return the JSON of the report on the last error, or on this cell."""
        self.passes("%triage report --quick" if cell is None else f"%%triage report --quick\n{cell}")
        html, found = self.html, self.value("report.to_json()")
        self.html = html
        return found


def own_spec():
    return {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "Python"}


def old_spec(toolchain, cache):
    """The toolchain's Python 3.10, which gets only ipykernel and the file of `connect`, in a folder of their own."""
    python, packages = toolchains.resolve(toolchain).python, cache / "packages"
    if not packages.exists():
        partial = tempfile.mkdtemp(dir=cache)
        install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", "--target"]
        subprocess.run([*install, partial, "ipykernel"], check=True)
        if not packages.exists():
            Path(partial).rename(packages)
    assert main(["connect", python, "--folder", str(packages)]) == 0
    variables = {"PYTHONPATH": str(packages), "TOPHUB_LOCATION": "NONE"}
    return own_spec() | {"argv": [python, *own_spec()["argv"][1:]], "env": variables}


def write_spec(kernels, name, spec):
    (kernels / name).mkdir(parents=True, exist_ok=True)
    (kernels / name / "kernel.json").write_text(json.dumps(spec | {"language": "python"}))


@contextmanager
def started(spec, folder):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        write_spec(home, "tested", spec)
        specs = KernelSpecManager(kernel_dirs=[name])
        manager = KernelManager(kernel_name="tested", kernel_spec_manager=specs, transport="ipc", ip=f"{name}/socket")
        manager.start_kernel(cwd=str(folder), env=os.environ | {"IPYTHONDIR": str(home / "ipython")})
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(TIMEOUT)
            yield Kernel(client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel()
