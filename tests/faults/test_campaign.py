"""The short form of the fault campaign. `python tests/faults/campaign.py` is the long one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


def script(name, *arguments, **options):
    command = [sys.executable, Path(__file__).with_name(name), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=110, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def test_random_kills_lose_nothing_repeat_nothing_and_overlap_nothing():
    summary = script("campaign.py", "--kills", "20")
    assert summary["leaders"] and summary["runs"] and summary["cut_off"], "the kills hit nothing"


@pytest.mark.parametrize("killers", [["500"], ["0", "999"]])
def test_a_task_that_kills_the_process_fails_and_its_thousand_bystanders_do_not(tmp_path, killers):
    summary = script("poison.py", *killers, cwd=tmp_path)
    assert summary["states"] == {"success": 1001 - len(killers), "failed": len(killers)}
    assert list(summary["errors"]) == killers
    assert all(error.startswith("The process died") for error in summary["errors"].values())
    # Two to become a suspect, at worst one for each halving of the field, and four strikes.
    assert summary["deaths"] <= 20 * len(killers)
