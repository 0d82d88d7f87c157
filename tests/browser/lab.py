"""Real JupyterLab in Chromium, for tests and for screenshots.

with open_lab(folder, theme="dark") as lab:
    lab.open("01-find-the-node.ipynb")
    lab.run_all()
    lab.screenshot(lab.output(2), "verdict.png")
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 120_000
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_CELLS = ".jp-NotebookPanel:not(.lm-mod-hidden) .jp-CodeCell"


def find_browser():
    return next(filter(None, map(shutil.which, _BROWSERS)), None)


def write_notebook(path, *sources, failing=(), kernel_name="python3"):
    """The cells whose numbers are in `failing` do not stop the others."""
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    for index in failing:
        cells[index].metadata.tags = ["raises-exception"]
    kernel = {"name": kernel_name, "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


class Lab:
    """`outside` lists the requests that were bound for another host; each is refused. `errors` are the page's."""

    def __init__(self, page, url, token):
        self.page, self._url, self._token = page, url, token
        self.outside, self.errors = [], []
        page.set_default_timeout(TIMEOUT_MS)
        page.context.route(lambda address: not _is_local(address), self._refuse)
        page.on("websocket", lambda socket: _is_local(socket.url) or self.outside.append(socket.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, notebook):
        """Nothing is trusted: the server has a signature store of its own."""
        self.page.goto(f"{self._url}doc/tree/{quote(str(notebook))}?token={self._token}&reset")
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.context?.isReady")
        self.page.evaluate("window.jupyterapp.restored.then(() => window.jupyterapp.shell.collapseLeft())")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def run_all(self, errors_expected=0):
        self.page.wait_for_function(
            "window.jupyterapp.shell.currentWidget.sessionContext.session?.kernel?.connectionStatus === 'connected'"
        )
        self.command("notebook:run-all-cells")
        errors = self.page.locator(f"{_CELLS} [data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback")
        assert errors.count() == errors_expected, errors.all_inner_texts()

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme.title()}")
        self.page.wait_for_selector(f"body[data-jp-theme-light='{str(theme == 'light').lower()}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => window.jupyterapp.commands.execute(n, a).then(() => {})", [name, arguments])

    def output(self, index):
        """The output area of a code cell, counted from 0."""
        return self.page.locator(_CELLS).nth(index).locator(".jp-Cell-outputArea")

    def screenshot(self, element, path):
        """The element must fit the window, since the notebook scrolls inside the page."""
        self.page.mouse.move(0, 0)
        element.screenshot(path=path, animations="disabled")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()


@contextmanager
def open_lab(folder, theme="light", width=1280, height=1400, scale=1, kernels=None):
    """`kernels` is a folder with the specs of further kernels."""
    expect.set_options(timeout=TIMEOUT_MS)
    with _server(Path(folder), theme, kernels) as (url, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser())
        try:
            # An emulated colour scheme would override the one that a frame takes from the notebook's theme.
            size = {"width": width, "height": height}
            page = browser.new_page(viewport=size, device_scale_factor=scale, color_scheme="null")
            yield Lab(page, url, token)
        finally:
            browser.close()


@contextmanager
def _server(folder, theme, kernels):
    token = secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        _write_settings(home / "settings", theme)
        if kernels:
            (home / "DATA_DIR").mkdir()
            (home / "DATA_DIR" / "kernels").symlink_to(kernels)
        places = ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR")
        env = os.environ | {f"JUPYTER_{place}": str(home / place) for place in places}
        env |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTERLAB_WORKSPACES_DIR": str(home / "spaces")}
        env |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
        command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly", f"--notebook-dir={folder}"]
        with (home / "log").open("w") as log:
            server = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield _address(server, home), token
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()


def _write_settings(folder, theme):
    settings = {
        "apputils-extension/themes": {"theme": f"JupyterLab {theme.title()}"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
        "docmanager-extension/plugin": {"autosave": False},
    }
    for name, values in settings.items():
        path = folder / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))


def _address(server, home):
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        # The server writes this file a moment after its log says that it runs.
        written = [path.read_text() for path in home.glob("RUNTIME_DIR/jpserver-*.json")]
        if written and written[0].rstrip().endswith("}"):
            return json.loads(written[0])["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


def _is_local(address):
    parts = urlsplit(address)
    return parts.scheme in ("blob", "data", "about") or parts.hostname in ("127.0.0.1", "localhost")
