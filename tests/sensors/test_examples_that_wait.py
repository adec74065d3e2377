import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([EXAMPLES / "order_payment.py"], "Shipping tea, paid with 12\nsuccess"),
        ([EXAMPLES / "wait_for_two_dags.py"], "Published the report for 2030-01-31\nsuccess"),
        (
            ["-m", "downwind", "run", EXAMPLES / "pass_data_between_dags.py", "billing"],
            "2 reminders were sent",
        ),
    ],
)
def test_it_runs_as_its_heading_says(tmp_path, arguments, expected):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert expected in done.stdout + done.stderr
