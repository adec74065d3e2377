import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_page_names_exists():
    named = re.findall(r"`([\w/.]+)::(\w+)`", (TESTS.parent / "docs" / "promises.md").read_text())
    assert len(named) > 30
    assert [name for file, name in named if f"def {name}(" not in (TESTS / file).read_text()] == []
