"""The `Dialect` of the workers that serve Airflow files."""

from datetime import datetime

import pendulum
from msgspec import convert

from downwind.plugin import DagFile
from downwind.remote import Code, ThisWorker
from downwind_airflow import command, home, standin
from downwind_airflow.reading import Reading
from downwind_airflow.standin import explain, notes, warm_up

__all__ = ["explain", "import_roots", "install", "moment", "notes", "warm_up"]


def install(code: Code, worker: ThisWorker) -> None:
    assert code.origin is not None
    command.put_on_path(worker)
    standin.install(convert(code.reading, Reading), code.origin)


def import_roots(file: DagFile) -> list[str]:
    return list(map(str, home.import_roots(file)))


def moment(timestamp: float) -> datetime:
    return pendulum.from_timestamp(timestamp)
