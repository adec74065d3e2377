from importlib import import_module

from airflow import DAG
from downwind_airflow import modules
from downwind_airflow.providers.manager import installed
from downwind_airflow.providers.packages import PREFIX, provider_of

for module in sorted(modules.served_modules() - {"airflow.providers.common.compat.sdk"}):
    for name in modules.names_in(module):
        try:
            getattr(import_module(module), name)
        except ModuleNotFoundError as missing:
            assert modules.is_providers(missing.name), missing
            assert PREFIX + provider_of(missing.name) not in installed(), missing

dag = DAG("former_paths")
