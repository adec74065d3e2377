"""Where an Airflow project keeps its settings and its own modules."""

import os
import stat
from functools import lru_cache
from pathlib import Path

from downwind.plugin import DagFile


def dags_folder(file: DagFile) -> Path:
    """A file that is run alone may lie deep inside the folder that its imports start from."""
    root = Path(file.import_path[0])
    return next((folder for folder in (root, *root.parents) if folder.name == "dags"), root)


def airflow_home(file: DagFile) -> Path:
    """`AIRFLOW_HOME` or, without it, the project's folder."""
    return Path(os.environ.get("AIRFLOW_HOME") or _project(dags_folder(file))).expanduser().absolute()


def plugins_folders(file: DagFile) -> list[Path]:
    folders = [*map(Path, file.import_path[1:]), airflow_home(file) / "plugins"]
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def import_roots(file: DagFile) -> list[Path]:
    """What Airflow puts on the import path, and then the project's folder, which deployments often add."""
    dags = dags_folder(file)
    folders = [Path(file.import_path[0]), dags, airflow_home(file) / "config", *plugins_folders(file)]
    return [folder for folder in dict.fromkeys([*folders, _project(dags)]) if folder.is_dir()]


@lru_cache(maxsize=64)
def _project(dags: Path) -> Path:
    """The folder around the DAG folder, unless it is one such as /tmp, whose files could be anyone's."""
    around = dags.parent.stat()
    is_shared = around.st_mode & stat.S_IWOTH or around.st_uid != dags.stat().st_uid
    return dags if is_shared else dags.parent
