"""Operators that call a Python function, and those that choose which tasks run next."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from inspect import Parameter, iscoroutinefunction, signature
from typing import TYPE_CHECKING, Any

from downwind.authoring.operator import BaseOperator
from downwind.authoring.scope import get_current_context, settle, then
from downwind.core.errors import DagError, InvalidInput, suggest

if TYPE_CHECKING:
    from downwind.authoring.context import Context


class Parameters:
    """What a function's signature says about the context that it wants."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters: Iterable[Parameter] = ()
        with suppress(ValueError):  # some built-ins have no signature
            parameters = signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.names = [parameter.name for parameter in named]
        self.positional = sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in named)
        self.required = {parameter.name for parameter in named if parameter.default is parameter.empty}
        self.takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)

    def add_context(self, context: "Context", argument_count: int, kwargs: dict[str, Any]) -> dict[str, Any]:
        filled = min(argument_count, self.positional)
        if self.takes_any:
            kwargs = {name: context[name] for name in context if name not in self.names[:filled]} | kwargs
        for name in self.names[filled:]:
            if name not in kwargs:
                if name in context:
                    kwargs[name] = context[name]
                elif name in self.required and name in context.FIELDS:
                    kwargs[name] = None  # such as `ds`, in a run without a logical date
        return kwargs


_parameters_by_function = lru_cache(maxsize=1024)(Parameters)


def parameters_of(function: Callable[..., Any]) -> Parameters:
    return _parameters_by_function(function) if isinstance(function, Hashable) else Parameters(function)


def is_async_callable(function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    return iscoroutinefunction(function) or iscoroutinefunction(getattr(type(function), "__call__", None))  # noqa: B004


class PythonOperator(BaseOperator):
    """Calls a function, sync or async. Parameters named like context keys get their values."""

    template_fields: Any = ("templates_dict", "op_args", "op_kwargs")
    python_callable: Any = None

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: Mapping[str, Any] | None = None,
        templates_exts: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if not callable(python_callable):
            raise DagError(
                f"Task {kwargs.get('task_id')!r} has python_callable={python_callable!r:.80}, which cannot "
                "be called. Pass the function itself, without parentheses."
            )
        super().__init__(**kwargs)
        self.python_callable = python_callable
        self.op_args: Any = () if op_args is None else op_args
        self.op_kwargs: Any = {} if op_kwargs is None else op_kwargs
        self.templates_dict = templates_dict
        self._parameters = parameters_of(python_callable)
        if templates_exts:
            self.template_ext = templates_exts

    @property
    def is_async(self) -> bool:
        if type(self).execute is PythonOperator.execute:
            return is_async_callable(self.python_callable)
        return super().is_async

    def render_template_fields(self, context: "Context") -> None:
        if self.templates_dict or self.template_fields is not PythonOperator.template_fields:
            super().render_template_fields(context)
            return
        if self.op_args:
            self.op_args = context.dag.renderer.render(self.op_args, context, self.template_ext)
        if self.op_kwargs:
            self.op_kwargs = context.dag.renderer.render(self.op_kwargs, context, self.template_ext)

    def execute(self, context: "Context") -> Any:
        value = self.execute_callable_in(context)
        return settle(value) if self.conclude is None else then(value, self.conclude)

    def execute_callable_in(self, context: "Context") -> Any:
        """Call the function, with its own arguments and the keys of the context that it asks for."""
        kwargs = dict(self.op_kwargs)
        parameters = self._parameters
        if parameters.takes_any or len(parameters.names) > len(kwargs) + min(
            len(self.op_args), parameters.positional
        ):
            kwargs = parameters.add_context(context, len(self.op_args), kwargs)
        return self.python_callable(*self.op_args, **kwargs)

    conclude: Callable[[Any], Any] | None = None
    """In a subclass, a method that takes what the function returned and gives the task's result."""


class BranchMixin:
    is_branch = True

    def follow(self, chosen: Any) -> Any:
        """Skip the tasks directly downstream, apart from those chosen and those that come after them."""
        context = get_current_context()
        dag, task = context.dag, context.operator
        if isinstance(chosen, Iterable) and not isinstance(chosen, str | list | tuple | set):
            chosen = list(chosen)
        names = [] if chosen is None else list(chosen) if isinstance(chosen, list | tuple | set) else [chosen]
        followed: set[str] = set()
        for name in names:
            if not isinstance(name, str):
                raise InvalidInput(
                    f"A branch must return a task id, a list of them or None, not {name!r:.80}."
                )
            if name not in dag.task_dict and name not in dag.groups:
                hint = suggest(name, task.downstream_task_ids)
                raise InvalidInput(
                    f"The branch chose {name!r}, which is not a task or a group of its DAG. {hint}"
                )
            for first in (dag.task_dict.get(name) or dag.groups[name]).roots:
                if first.task_id not in followed:
                    followed |= {first.task_id, *first.get_flat_relative_ids()}
        context.skip(task.downstream_task_ids - followed)
        return chosen


class BaseBranchOperator(BranchMixin, BaseOperator):
    """Subclass it and write `choose_branch`, sync or async."""

    def choose_branch(self, context: "Context") -> Any:
        """The id of the task or group to follow, a list of them, or None."""
        raise NotImplementedError(f"{type(self).__name__} needs a choose_branch(self, context) method.")

    @property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.choose_branch) and type(self).execute is BaseBranchOperator.execute

    def execute(self, context: "Context") -> Any:
        return then(self.choose_branch(context), self.follow)


class BranchPythonOperator(BranchMixin, PythonOperator):
    """Follows the task, group or list of them whose id the function returns, and skips the rest."""

    conclude = BranchMixin.follow


class ShortCircuitOperator(PythonOperator):
    """Skips what is downstream if the function returns something false. Teardowns still run."""

    is_branch = True

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def conclude(self, condition: Any) -> Any:
        if not condition:
            everything = self.ignore_downstream_trigger_rules
            get_current_context().skip(
                self.get_flat_relative_ids() if everything else self.downstream_task_ids
            )
        return condition
