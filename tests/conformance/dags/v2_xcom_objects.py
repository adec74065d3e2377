"""What becomes of dates, mappings, enums and bytes on their way through XCom."""

from collections import defaultdict, namedtuple
from datetime import UTC, datetime, timedelta
from enum import Enum

import pendulum
from datetime import datetime

from airflow import DAG
from airflow.decorators import task


class Colour(str, Enum):
    RED = "red"


VALUES = {
    "pendulum": pendulum.datetime(2024, 1, 2, tz="Europe/Paris"),
    "aware": datetime(2024, 1, 2, tzinfo=UTC),
    "span": timedelta(hours=1),
    "set": {1},
    "default_dict": defaultdict(list, a=[1]),
    "enum": Colour.RED,
    "named_tuple": namedtuple("Pair", "a b")(1, (2,)),
    "keys": {1.5: 3, None: 2, True: 1},
    "in_list": [(1, 2)],
    "bytes": b"raw",
}

with DAG("v2_xcom_objects", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def give(kind):
        return VALUES[kind]

    @task(trigger_rule="all_done")
    def take(values):
        return {kind: [type(value).__name__, str(value)] for kind, value in values.items()}

    take({kind: give.override(task_id=kind)(kind) for kind in VALUES})
