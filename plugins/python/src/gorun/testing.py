"""Runs a plugin under the real gorun, for its tests. The command is $GORUN, or else gorun on the path."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

TIMEOUT = 600  # seconds, for each run of gorun


class Failed(AssertionError):
    """gorun did not succeed. The message is all that it printed."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(f"gorun exited with {status}\n{output}")
        self.status = status


def check(plugin: str | Path, *args: str) -> None:
    """Run the conformance suite on the plugin's executable."""
    _run_gorun(Path(plugin), "plugin", "check", str(Path(plugin).absolute()), *args)


def measure(plugin: str | Path, *args: str) -> dict[str, Any]:
    """Measure a workload's executable, or a built-in workload under an interposer's, and return the result.

    `args` are gorun's flags and the workload's. For an interposer, they begin with the workload's name.
    """
    _, kind, name = Path(plugin).name.split("-", 2)  # gorun-KIND-NAME
    selection = [name] if kind == "workload" else ["--interposer", name]

    output = _run_gorun(Path(plugin), *selection, *args, "--json")
    return dict(json.loads(output))


def _run_gorun(plugin: Path, *args: str) -> str:
    """Run gorun with the plugin's directory first on its search path, and return its standard output."""
    command = shutil.which(os.environ.get("GORUN", "gorun"))
    if command is None:
        raise FileNotFoundError("gorun was not found; put it on PATH, or set GORUN to its path")

    search_path = os.pathsep.join([str(plugin.absolute().parent), os.environ.get("GORUN_PLUGIN_PATH", "")])
    process = subprocess.run(
        [command, *args],
        env=os.environ | {"GORUN_PLUGIN_PATH": search_path},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT,
    )
    if process.returncode != 0:
        raise Failed(process.returncode, process.stdout + process.stderr)

    return process.stdout
