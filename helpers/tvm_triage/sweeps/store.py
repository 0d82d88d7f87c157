"""A sweep's folder of results. Each model is stored as soon as it is done, so a sweep can always be resumed."""

import contextlib
import glob
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from tvm_triage.errors import InputError
from tvm_triage.export.writing import SavedKind, remove_if_untouched, write_folder
from tvm_triage.sweeps.entries import Entry, Group

FORMAT = 1
SETTINGS, ENTRIES, GROUPS, LOCK = "sweep.json", "models.jsonl", "groups", ".lock"
REPAIRED = "repaired"
SOURCE = "source.json"
"""In a group's folder: the model that its bundle was reduced from."""

Files = Mapping[str, bytes]


class ResultFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> dict[str, Entry]:
        """Read the latest entry of each model. Skip lines that a kill or a full disk cut short."""
        entries = {}
        with contextlib.suppress(FileNotFoundError), (self.folder / ENTRIES).open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, msgspec.MsgspecError):
                    entry = msgspec.convert(json.loads(line), Entry)
                    entries[entry.model] = entry
        return entries

    def add(self, entry: Entry) -> None:
        with (self.folder / ENTRIES).open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            was_cut_short = file.read(1) not in (b"", b"\n")
            file.write((b"\n" if was_cut_short else b"") + json.dumps(vars(entry)).encode() + b"\n")

    def bundle_of(self, group: Group) -> Path | None:
        return _saved_for(self.folder / GROUPS / group.name, group.smallest)

    def keep_bundle(self, entry: Entry, files: Files) -> None:
        assert entry.group
        _save(self.folder / GROUPS / entry.group, "bundle", entry, files)

    def repair_of(self, entry: Entry) -> Path | None:
        return _saved_for(self.folder / REPAIRED / entry.model, entry)

    def keep_repair(self, entry: Entry, files: Files) -> None:
        """Store a model's repair. Without files, only remove the repair of its earlier version."""
        if files:
            _save(self.folder / REPAIRED / entry.model, "repair", entry, files)
        else:
            for folder in _with_those_beside(self.folder / REPAIRED / entry.model):
                remove_if_untouched(folder, "repair")

    def drop_other_bundles(self, groups: list[Group]) -> None:
        """Remove the bundles that belong to no group now, because their models were changed or removed."""
        for folder in set(self.folder.glob(f"{GROUPS}/*")) - set(map(self.bundle_of, groups)):
            remove_if_untouched(folder, "bundle")


@contextlib.contextmanager
def open_results(folder: Path, settings: dict[str, Any]) -> Iterator[ResultFolder]:
    """Open and lock the folder. Refuse one that holds results made with other settings."""
    settings = json.loads(json.dumps({"format": FORMAT, **settings}))
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / SETTINGS).exists() and set(os.listdir(folder)) - {LOCK}:  # noqa: PTH208
            raise InputError(f"{folder} holds files that are not from a sweep. Give a new or empty folder.")
        lock.acquire()
    except Timeout:
        raise InputError(f"Another sweep is writing to {folder}.") from None
    except OSError as error:
        raise InputError(f"The results cannot be written to {folder}: {error.strerror}.") from error
    try:
        if (folder / ENTRIES).exists():
            _refuse_other_settings(folder, settings)
        else:
            (folder / SETTINGS).write_text(json.dumps(settings, indent=1) + "\n", encoding="utf-8")
        yield ResultFolder(folder)
    finally:
        lock.release()


def _refuse_other_settings(folder: Path, settings: dict[str, Any]) -> None:
    try:
        stored = dict(json.loads((folder / SETTINGS).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{folder / SETTINGS} is damaged: give a new folder for the results.") from None
    for key, value in settings.items():
        if stored.get(key) != value and (key in stored or value):  # A newer option that is not used is no difference.
            then, now = (repr(setting)[:100] for setting in (stored.get(key), value))
            raise InputError(f"The sweep in {folder} was made with {key} {then}, not {now}: give another folder.")


def _saved_for(home: Path, entry: Entry) -> Path | None:
    for folder in _with_those_beside(home):
        with contextlib.suppress(OSError):
            if (folder / SOURCE).read_bytes() == _source(entry):
                return folder
    return None


def _with_those_beside(home: Path) -> Iterator[Path]:
    yield home
    beside = home.parent.glob(f"{glob.escape(home.name)}-*")
    yield from sorted(folder for folder in beside if folder.name.removeprefix(f"{home.name}-").isdigit())


def _save(home: Path, kind: SavedKind, entry: Entry, files: Files) -> None:
    """source.json comes last, so a half-written folder is never trusted."""
    write_folder(home, kind, {**files, SOURCE: _source(entry)})


def _source(entry: Entry) -> bytes:
    return json.dumps({"model": entry.model, "stamp": entry.stamp}).encode() + b"\n"
