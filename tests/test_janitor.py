import os
import subprocess
import sys

import pytest

from tvm_triage import janitor


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="folders cannot be locked there")
def test_it_removes_only_its_owners_folder_and_abandoned_ones(tmp_path):
    folders = {name: tmp_path / f"{janitor.PREFIX}{name}" for name in ("own", "abandoned", "in-use", "just-made")}
    for folder in (*folders.values(), tmp_path / "unrelated"):
        (folder / "1").mkdir(parents=True)
        if folder != folders["just-made"]:
            os.utime(folder, (0, 0))
    (tmp_path / f"{janitor.PREFIX}link").symlink_to(tmp_path / "unrelated")
    claims = [janitor.claim(str(folders[name])) for name in ("own", "in-use")]
    subprocess.run([sys.executable, "-I", "-S", janitor.__file__, folders["own"]], input=b"", check=True)
    for claim in claims:
        os.close(claim)
    left = {path.parent.name.removeprefix(janitor.PREFIX) for path in tmp_path.glob("*/1")}
    assert left == {"in-use", "just-made", "unrelated", "link"}
