"""Load a local service with wrk: one thread and 64 connections."""

import re
import subprocess
from pathlib import Path


def load(url: str, path: str, body: str, seconds: int, folder: Path) -> tuple[float, str]:
    """Requests a second, and the 99th percentile. `body` is Lua, and may use the counter `n`."""
    (folder / "load.lua").write_text(
        "local n = 0\nrequest = function()\n  n = n + 1\n"
        '  local headers = {["Content-Type"] = "application/json"}\n'
        f'  return wrk.format("POST", "{path}", headers, {body})\n'
        "end\n"
    )
    command = ["wrk", "-t1", "-c64", f"-d{seconds}", "--latency", "-s", "load.lua", url]
    said = subprocess.check_output(command, cwd=folder, text=True)
    if "Non-2xx" in said:
        raise RuntimeError(f"Some requests failed:\n{said}")
    return float(re.findall(r"Requests/sec:\s+(\S+)", said)[0]), re.findall(r"99%\s+(\S+)", said)[0]
