"""Params: a DAG's declared inputs, which a run's conf overrides and JSON Schema checks."""

import json
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from downwind.core.errors import DagError, ParamValidationError, UnstorableValue
from downwind.core.plan import ParamSpec, Plan
from downwind.store import codec

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

NOTSET: Any = type("NotSet", (), {"__repr__": lambda _: "NOTSET"})()


class Param:
    """A default and a JSON Schema, given as keywords: `Param(3, type="integer", minimum=1)`."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **schema: Any) -> None:
        self.value = default
        self.description = description
        self.schema: dict[str, Any] = schema.pop("schema", schema)

    def __repr__(self) -> str:
        return f"Param({self.value!r})"


class Params(dict[str, Any]):
    """Reading an item gives its default; `declared` has the Params themselves."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value.value if isinstance(value, Param) else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self and self[name] is not NOTSET else default

    def declared(self) -> dict[str, Param]:
        return {name: value if isinstance(value, Param) else Param(value) for name, value in self.items()}

    def defaults(self) -> dict[str, Any]:
        return {name: deepcopy(self[name]) for name in self if self[name] is not NOTSET}


def param_specs(params: Params, owner: str, task_id: str = "") -> list[ParamSpec]:
    specs = []
    for name, param in params.declared().items():
        what = f"Param {name!r} of {owner}"
        try:
            default = (
                None
                if param.value is NOTSET
                else codec.encode(param.value, f"The default of param {name!r} of {owner}")
            )
            schema = codec.to_plain(codec.encode(param.schema, f"The schema of param {name!r} of {owner}"))
        except UnstorableValue as error:
            if not param.schema:  # tasks get the default from the code, and there is nothing to check
                continue
            raise DagError(str(error)) from None
        if schema:
            from jsonschema import SchemaError

            try:
                _validator(json.dumps(schema))
            except SchemaError as error:
                raise DagError(f"{what} has an invalid JSON Schema: {error.message}.") from None
        specs.append(ParamSpec(default, schema, param.description or "", str(name), task_id))
    return specs


def check_conf(plan: Plan, conf: Mapping[str, Any]) -> None:
    """Refuse a conf that, together with the defaults, breaks a param's schema. The conf is plain JSON."""
    for spec in plan.params:
        if spec.name not in conf and spec.default is None:
            raise ParamValidationError(
                f"DAG {plan.dag_id!r} needs the param {spec.name!r}. Give it in the conf."
            )
        if spec.schema:
            given = spec.name in conf
            value = conf[spec.name] if given else codec.to_plain(spec.default or "null")
            if error := next(_validator(json.dumps(spec.schema)).iter_errors(value), None):
                fix = (
                    "Correct it in the conf" if given else "That is its default, so give a value in the conf"
                )
                raise ParamValidationError(
                    f"Param {spec.name!r} of DAG {plan.dag_id!r} is invalid: {error.message[:300]}. {fix}."
                )


@lru_cache(maxsize=4096)
def _validator(schema_text: str) -> "Validator":
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    schema = json.loads(schema_text)
    kind = validators.validator_for(schema, Draft202012Validator)
    kind.check_schema(schema)
    # An empty registry, or a `$ref` would be fetched from the network.
    validator: Validator = kind(schema, format_checker=FormatChecker(), registry=Registry())
    return validator
