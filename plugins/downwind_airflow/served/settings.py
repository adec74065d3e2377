"""`airflow.settings` and `airflow.version`. Import it only once the file's version is known."""

import json
import logging

from downwind_airflow import active
from downwind_airflow.config import conf, default_zone
from downwind_airflow.home import airflow_home

__all__ = ["AIRFLOW_HOME", "DAGS_FOLDER", "LOGGING_LEVEL", "PLUGINS_FOLDER", "TIMEZONE", "conf", "json"]

AIRFLOW_HOME = str(airflow_home(active.file))
DAGS_FOLDER = conf.get("core", "dags_folder")
PLUGINS_FOLDER = conf.get("core", "plugins_folder")
TIMEZONE = default_zone()
LOGGING_LEVEL = logging.INFO

version = {2: "2.11.2", 3: "3.3.2"}[active.reading.version]
"""The release whose behaviour is followed."""

# Airflow 1.10 had these on the module as well.
get, getint, getfloat, getboolean, has_option = (
    conf.get,
    conf.getint,
    conf.getfloat,
    conf.getboolean,
    conf.has_option,
)
