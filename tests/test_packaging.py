import configparser
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def source_files(folder):
    """Return the files under a folder of the checkout, without caches and hidden files."""
    paths = (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)]


def test_setup_lists_every_package():
    packages = {".".join(path.parent.parts) for path in source_files("monai_pacer") if path.suffix == ".py"}
    assert set(SETUP["options"]["packages"].split()) == packages | {"monai_pacer.bundles"}


def test_every_requirement_has_a_tested_version():
    def names(text):
        return {name.lower().replace("_", "-") for name in re.findall(r"^[\w-]+", text, re.MULTILINE)}

    required = "\n".join([SETUP["options"]["install_requires"], *SETUP["options.extras_require"].values()])
    assert names(required) - names((ROOT / "constraints.txt").read_text()) == set()


def test_a_wheel_built_from_the_sdist_holds_every_module_config_and_asset(tmp_path):
    # Built from a copy, so that a stale build folder or egg-info in the checkout cannot fill a gap.
    package, bundles = source_files("monai_pacer"), source_files("bundles")
    for path in (*package, *bundles, "setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, tmp_path / path)
    command = [sys.executable, "-m", "build", "--no-isolation"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert Path("monai_pacer/bundles/pacer_landmarks/configs/train.yaml") in held
    assert held == {*package, *("monai_pacer" / path for path in bundles)}
