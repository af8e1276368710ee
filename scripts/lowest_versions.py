"""Run the tests with the lowest version of each library that pyproject.toml allows. It needs uv.

    python scripts/lowest_versions.py /tmp/lowest                 # all tests
    python scripts/lowest_versions.py /tmp/lowest tests/formats   # any of pytest's arguments

The first argument is a folder for the environment, which takes about 7 GB and is used again.
"""

import argparse
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def uv(*words: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *map(str, words)], check=True, cwd=ROOT)


def install(folder: Path) -> Path:
    """Make the environment, and give its Python. The tools for testing may be of any version."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    tools = [tool for tool in extras.pop("dev") if not tool.startswith("pcb-fusion")]
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pins = folder / "lowest.txt"

    uv("venv", "--allow-existing", "--seed", "--python", sys.executable, folder)
    pins.unlink(missing_ok=True)  # uv would keep to the versions in it.
    # Each on its own, or the newest torchvision, which timm brings, would raise torch's version.
    wanted = ["pyproject.toml", "--no-deps", *(f"--extra={name}" for name in extras)]
    uv("pip", "compile", *wanted, "--resolution=lowest-direct", "--python", python, "-o", pins)
    uv("pip", "install", "--python", python, "--requirement", pins, "--editable", ".", *tools)
    return python


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pytest", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    command = [install(arguments.folder.absolute()), "-m", "pytest", *arguments.pytest]
    sys.exit(subprocess.run(command, cwd=ROOT, check=False).returncode)
