"""Runs a released commit beside today's code, so that a slowdown shows in the round that causes it."""

import compileall
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent
LAST_RELEASE = "a8ed3c6"


class Code(NamedTuple):
    """One version of the product. Both versions use the libraries of the Python that runs the benchmark."""

    name: str
    folder: Path

    def command(self, *arguments: object) -> list[object]:
        # With -P, Python does not look for the package in the working directory.
        return ["env", f"PYTHONPATH={self.folder}", sys.executable, "-P", "-m", "concelier_pipeline", *arguments]


def todays_code() -> Code:
    return _compiled(Code("today", CHECKOUT))


def released_code(commit: str, scratch: Path) -> Code:
    folder = scratch / commit
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True, check=True)
    subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=folder, check=True)
    return _compiled(Code(commit, folder))


def _compiled(code: Code) -> Code:
    compileall.compile_dir(code.folder / "concelier_pipeline", quiet=1)
    return code
