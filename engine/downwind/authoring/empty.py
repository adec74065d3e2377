"""The task that does nothing."""

from typing import TYPE_CHECKING

from downwind.authoring.operator import BaseOperator

if TYPE_CHECKING:
    from downwind.authoring.context import Context


class EmptyOperator(BaseOperator):
    """Does nothing. It succeeds at once, without taking a slot."""

    async def execute(self, context: "Context") -> None:
        pass

    @property
    def is_empty(self) -> bool:
        kind = type(self)
        overridden = (kind.execute, kind.pre_execute, kind.post_execute) != _EMPTY_METHODS
        hooks = (
            self.on_execute_callback,
            self.on_success_callback,
            self.pre_execute_hook,
            self.post_execute_hook,
            self.outlets,
        )
        return not overridden and not any(hooks)


_EMPTY_METHODS = (EmptyOperator.execute, EmptyOperator.pre_execute, EmptyOperator.post_execute)
