"""A task's template fields, rendered for a person to read."""

from typing import TYPE_CHECKING, Any

from downwind.core.errors import UnstorableValue
from downwind.store import codec

if TYPE_CHECKING:
    from downwind.authoring.context import Context

_MAX_FIELD_BYTES = 100_000


def rendered_fields(context: "Context") -> str:
    """Encoded, by name."""
    context.operator = context.dag.get_task(context.job.task_id)
    fields = context.operator.copy_for(context).describe_rendered_fields()
    return codec.encode({name: _storable(value) for name, value in fields.items()}, "The rendered fields")


def _storable(value: Any) -> Any:
    try:
        return codec.to_plain(codec.encode(value, "A field", _MAX_FIELD_BYTES))
    except UnstorableValue:
        text = repr(value)
        # Left out whole, since a cut could leave a part of a secret that masking would not know.
        return text if len(text) <= _MAX_FIELD_BYTES else f"({len(text):,} characters)"
