"""Turns the values of template expressions in SQL into bound parameters, so that none becomes syntax."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from downwind import InvalidInput

_VALUE = "\0"
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\0|\?|%%|%s""", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d{1,17})?", re.ASCII)
_WORD = re.compile(r"\w+", re.ASCII)


def bind(parts: Sequence[str], parameters: Any, paramstyle: str) -> tuple[str, Any]:
    """The statement and its parameters, for the author's text alternating with values.

    A quoted string with expressions in it becomes one parameter. A bare expression becomes a number if
    it reads as one, and otherwise a string.
    """
    if len(parts) == 1:
        return parts[0], parameters
    percent = paramstyle in ("format", "pyformat")
    by_name = isinstance(parameters, Mapping) or (paramstyle == "named" and not parameters)
    in_order = not by_name and (percent or paramstyle == "qmark")
    values, given = iter(parts[1::2]), iter(parameters or ())
    bound: Any = dict(parameters or {}) if by_name else [] if in_order else list(given)

    def placeholder(value: object) -> str:
        if by_name:
            bound[name := f"template_{len(bound)}"] = value
            return f"%({name})s" if percent else f":{name}"
        bound.append(value)
        return "%s" if percent else "?" if in_order else f":{len(bound)}"

    def filled(token: str) -> tuple[str, list[str]]:
        used = [next(values) for _ in range(token.count(_VALUE))]
        pieces = token.split(_VALUE)
        return "".join(piece + value for piece, value in zip(pieces, [*used, ""], strict=True)), used

    def rewrite(match: re.Match[str]) -> str:
        token = match[0]
        if in_order and token == ("%s" if percent else "?"):
            bound.append(next(given, None))
        if _VALUE not in token:
            return token
        if token == _VALUE:
            value = next(values)
            return placeholder((float if "." in value else int)(value) if _NUMBER.fullmatch(value) else value)
        if token[0] == "'":
            literal = token[1:-1].replace("''", "'")
            return placeholder(filled(literal.replace("%%", "%") if percent else literal)[0])
        text, used = filled(token)
        if token[0] in "-/":
            return " "
        if not all(map(_WORD.fullmatch, used)):
            raise InvalidInput(f"The quoted name {text!r:.80} may have only letters, digits and underscores.")
        return text

    template = _VALUE.join(parts[::2])
    if percent and not parameters:  # the driver will now read % as its own
        template = template.replace("%", "%%")
    return _TOKEN.sub(rewrite, template), bound
