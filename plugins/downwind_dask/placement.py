"""Where a task may run, from its `queue` and `executor_config`."""

from typing import Any, NamedTuple

from downwind import DagError
from downwind.plugin import TaskSpec

_OWN_SECTIONS = ("dask", "DaskExecutor")


class Placement(NamedTuple):
    resources: tuple[tuple[str, float], ...]
    workers: tuple[str, ...]
    allow_other_workers: bool
    priority: int

    def __str__(self) -> str:
        named = f" named {' or '.join(self.workers)}" if self.workers else ""
        needs = ", ".join(f"{name}={amount:g}" for name, amount in self.resources)
        return f"a Dask worker{named}{f' with the resources {needs}' if needs else ''}"

    def options(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "resources": dict(self.resources) or None,
            "workers": list(self.workers) or None,
        }


def placement_of(spec: TaskSpec) -> tuple[Placement, list[str]]:
    """With the keys of `executor_config` that mean nothing to Dask, such as those for Kubernetes."""
    config = dict(spec.executor_config)
    try:
        for section in _OWN_SECTIONS:
            config |= config.pop(section, {})
        resources = {spec.queue: 1} if spec.queue not in ("", "default") else {}
        resources |= config.pop("resources", {})
        workers, anywhere = config.pop("workers", ()), bool(config.pop("allow_other_workers", False))
        resources |= {name: config.pop(name) for name in list(config) if type(config[name]) in (int, float)}
        workers = (workers,) if isinstance(workers, str) else tuple(map(str, workers))
        amounts = tuple((name, float(amount)) for name, amount in sorted(resources.items()))
    except (TypeError, ValueError):
        raise DagError(
            f"Task {spec.task_id!r} has executor_config={spec.executor_config!r:.200}. For Dask, it is "
            'like this: {"resources": {"GPU": 1}, "workers": ["name"]}.'
        ) from None
    return Placement(amounts, workers, anywhere and bool(workers), spec.priority), list(config)
