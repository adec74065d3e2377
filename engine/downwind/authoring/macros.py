"""What templates get as `macros`."""

import json
import time
import uuid
from datetime import datetime, timedelta
from random import random

import dateutil.parser
import dateutil.relativedelta
import dateutil.tz

__all__ = ["datetime", "dateutil", "ds_add", "ds_format", "json", "random", "time", "timedelta", "uuid"]


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days)).strftime("%Y-%m-%d")


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)
