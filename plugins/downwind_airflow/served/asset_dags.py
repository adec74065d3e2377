"""`@asset`: a function that stands for an asset, and for a DAG of one task that updates it."""

from collections.abc import Callable, Sequence
from typing import Any

from downwind import Task, get_current_context
from downwind.plugin import parameters_of
from downwind_airflow.dag import DAG
from downwind_airflow.decorators import task
from downwind_airflow.served.assets import Asset


class _AssetDecorator:
    def __call__(
        self, function: Any = None, /, *, name: str | None = None, uri: Any = None, **options: Any
    ) -> Any:
        if function is None:
            return lambda function: self(function, name=name, uri=uri, **options)
        described = {key: options.pop(key) for key in ("group", "extra", "watchers") if key in options}
        made = Asset(name or function.__name__, uri, **described)
        _declare(function, [made], options.pop("dag_id", None) or made.name, options)
        return made

    def multi(self, *, outlets: Sequence[Any], **options: Any) -> Callable[[Any], DAG]:
        dag_id = options.pop("dag_id", None)
        return lambda function: _declare(function, outlets, dag_id or function.__name__, options)


def _declare(decorated: Any, outlets: Sequence[Any], dag_id: str, options: dict[str, Any]) -> DAG:
    """A parameter is `self`, `context`, a key of the context, or else the name of an asset that it reads."""
    maker = decorated if isinstance(decorated, Task) else task(decorated)
    function = maker.function
    parameters = parameters_of(function)
    with DAG(dag_id, **{"description": function.__doc__, **options}) as dag:
        own = [name for name in parameters.required if name not in dag.context_class.FIELDS]
        inlets = {name: Asset.ref(name=name) for name in own if name not in ("self", "context")}

        def materialise() -> Any:
            context = get_current_context()
            known = {"self": outlets[0], "context": context, **inlets}
            return function(**parameters.add_context(context, 0, {name: known[name] for name in own}))

        maker.operator_class(
            python_callable=materialise,
            **{
                "task_id": function.__name__,
                **maker.options,
                "inlets": [*inlets.values()],
                "outlets": outlets,
            },
        )
    return dag


asset = _AssetDecorator()
