import json
from pathlib import Path

import pytest

from downwind import DagFolder, InvalidInput
from downwind.loading.folder import Scanner

CASES = json.loads((Path(__file__).parents[1] / "conformance/ignore.json").read_text())["cases"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def found(folder, version=None):
    scanner = Scanner(folder, 0, version)
    paths = [path for path in scanner.scan() if scanner.might_have_dags(Path(path).read_bytes())]
    return sorted(scanner.describe(path).name for path in paths)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_it_finds_the_files_that_airflow_does(case, tmp_path):
    write(tmp_path, dict.fromkeys(case["files"], "from airflow import DAG\n"))
    write(tmp_path, case.get("contents", {}) | case["ignore_files"])
    assert found(DagFolder(tmp_path, ignore_syntax=case["syntax"]), int(case["airflow"][0])) == case["loaded"]


def test_an_ignore_file_may_come_from_windows(tmp_path):
    write(tmp_path, dict.fromkeys(["é 1.py", "b.py", "c.py"], "# downwind dag"))
    write(tmp_path, {".airflowignore": "\ufeffé *.py\r\nb.py\r\n"})
    assert found(DagFolder(tmp_path)) == ["c.py"]


def test_copies_environments_and_link_loops_are_passed_over(tmp_path):
    write(
        tmp_path,
        dict.fromkeys(
            ["a.py", "..data/a.py", ".git/b.py", "env/lib/c.py", "env/pyvenv.cfg"], "# downwind dag"
        ),
    )
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling.py").symlink_to(tmp_path / "nowhere")
    assert found(DagFolder(tmp_path)) == ["a.py"]


def test_safe_mode_can_be_turned_off(tmp_path, monkeypatch):
    write(tmp_path, {"a.py": "from factory import build"})
    assert (found(DagFolder(tmp_path)), found(DagFolder(tmp_path, safe_mode=False))) == ([], ["a.py"])
    monkeypatch.setenv("AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE", "False")
    assert found(DagFolder(tmp_path)) == ["a.py"]


@pytest.mark.parametrize("options", [{"ignore_syntax": "git"}, {"import_timeout": 0}])
def test_bad_folder_options_are_refused(tmp_path, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        found(DagFolder(tmp_path, **options))
