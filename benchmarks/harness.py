"""What the benchmarks share: other engines' environments, and running a measurement in a fresh process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PEER_HOME = Path(os.environ.get("DOWNWIND_BENCH_PEERS", ROOT / ".venv" / "peers"))

# Each peer's Python, and what is installed for it.
PEERS = {
    "dbos": (sys.executable, ["dbos==3.4.*"]),
    "dura": ("python3.13", ["dura==1.3.*"]),
    "langgraph": (sys.executable, ["langgraph==1.3.*", "langgraph-checkpoint-sqlite==3.2.*"]),
    "airflow": (sys.executable, ["apache-airflow[postgres]==3.3.2"]),
}
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}


def peer_python(name):
    """The Python of a peer's own environment, which is made on first use. None if it cannot be."""
    home = PEER_HOME / name
    python = home / "bin" / "python"
    if not python.exists():
        base, requirements = PEERS[name]
        print(f"Installing {name} in {home}", file=sys.stderr)
        try:
            subprocess.run([base, "-m", "venv", home], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            shutil.rmtree(home, ignore_errors=True)
            print(f"Leaving out {name}, which needs {base}: {error}", file=sys.stderr)
            return None
    return python


def measure_in_process(python, module, *arguments):
    """Run `python -m module` and give the JSON on its last line."""
    command = [python, "-m", module, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | NO_TELEMETRY, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def report(**figures):
    print(json.dumps(figures), flush=True)


def resident_mb(pid=None):
    """The resident memory of a process, by default this one."""
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid or os.getpid())])) / 1024
