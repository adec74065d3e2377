"""Puts the values of template expressions into a shell script without letting them become syntax.

A value never enters the script. It goes into an environment variable, and the script gets a
reference to that, quoted to suit its place. Misjudging the place can garble a value, but not run it.
"""

import re
from collections.abc import Sequence

from downwind import InvalidInput

_INERT = re.compile(r"[\w@%+:,./-]+", re.ASCII)
_TOKEN = re.compile(
    r"""\\.|\$\(\(|\$\(|\$'|[()'"`\n]|(?<![^\s;])\#"""
    r"""|(?<!<)<<-?[ \t]*(?P<quote>['"\\]?)(?P<word>[A-Za-z_]\w*)['"]?""",
    re.DOTALL,
)
# Bash evaluates array subscripts, commands and all, wherever it reads a variable as a number or a name.
_EVALUATES = re.compile(
    r"\(\(|\$\[|\[\[|\$\{[^}]*[\[:!]|\b(let|declare|typeset|local|read|unset)\b|\s-v\s|\]\+?="
)
_SUBSCRIPT_COMMAND = re.compile(r"\[.*(\$\(|`|\$\{)", re.DOTALL)
_SYNTAX = re.compile(r"\\[;&|<>()$`\\\n]|\$\(*|[;&|<>]+|[()`\n]|(?<![^\s;])\#")
_NEXT_WORD = re.compile(r"[ \t]*([A-Za-z0-9]*)")
_NESTED_SHELL = re.compile(r"\b(eval|ssh|(ba|da|k|z)?sh\s+(-\w*c|<<)|su\s.*-c)|\|\s*(ba)?sh\b")


class _Place:
    """Follows a script far enough to know which kind of quotes is open."""

    def __init__(self) -> None:
        self.open: list[str] = []
        self._heredocs: list[tuple[str, str]] = []
        self._line = ""

    @property
    def innermost(self) -> str:
        return self.open[-1] if self.open else ""

    def read(self, text: str) -> None:
        for line in text.splitlines(keepends=True):
            self._line += line
            if not self.innermost.startswith("<<"):
                for token in _TOKEN.finditer(line):
                    self._take(token)
            elif line.endswith("\n") and self._line.strip() == self._heredocs[0][1]:
                self.open.pop()
                self._heredocs.pop(0)
                self.open += [kind for kind, _ in self._heredocs[:1]]
            if line.endswith("\n"):
                self._line = ""

    def _take(self, match: re.Match[str]) -> None:
        token, inside = match[0], self.innermost
        if inside == "#" and token != "\n":
            return
        if inside in ("'", "$'"):
            if token in ("'", "$'") or (inside == "'" and token.endswith("'")):
                self.open.pop()
        elif token == inside in ('"', "`") or (token == ")" and inside == "("):
            self.open.pop()
        elif token in ("$(", "$((", "`"):
            self.open += ["`"] if token == "`" else ["("] * token.count("(")
        elif inside != '"':
            self._take_unquoted(match)

    def _take_unquoted(self, match: re.Match[str]) -> None:
        token = match[0]
        if token == "\n":
            if self.innermost == "#":
                self.open.pop()
            self.open += [kind for kind, _ in self._heredocs[:1]]
        elif match["word"]:
            self._heredocs.append(("<<'" if match["quote"] else "<<", match["word"]))
        elif token in ("'", "$'", '"', "(", "#"):
            self.open.append(token)


def assemble(parts: Sequence[str], variables: dict[str, str]) -> str:
    """The script for the author's text alternating with values. Adds what it needs to `variables`."""
    place, script = _Place(), []
    for index, part in enumerate(parts):
        if index % 2 == 0 or _INERT.fullmatch(part):
            place.read(part)
            script.append(part)
            continue
        _check(part, place, "".join(parts[::2]))
        if part:
            name = f"DOWNWIND_ARG_{len(variables)}"
            variables[name] = part
            forms = {'"': "${%s}", "<<": "${%s}", "'": "'\"${%s}\"'", "$'": "'\"${%s}\"$'"}
            script.append(forms.get(place.innermost, '"${%s}"') % name)
    return "".join(script)


def syntax_of(script: str, *, like: str | None = None) -> list[str]:
    """The script's operators and expansions, each with the word after it, and then what it leaves open.

    Quotes do not count in a script that hands text to another shell, or in one `like` such a script.
    """
    is_nested = _NESTED_SHELL.search(script if like is None else like)
    place, found, position = _Place(), [], 0
    for match in _SYNTAX.finditer(script):
        place.read(script[position : match.start()])
        position, inside = match.start(), place.innermost
        is_live = inside in ("", "(", "`") or (inside in ('"', "<<") and match[0][0] in "$`")
        if (is_live or is_nested) and (match[0][0] != "\\" or is_nested):
            found.append(match[0] + _NEXT_WORD.match(script, match.end())[1])  # type: ignore[index]
    place.read(script[position:])
    return found + place.open


def _check(value: str, place: _Place, script: str) -> None:
    if "\0" in value:
        problem = "has a NUL character, which no command can be given"
    elif value and place.innermost == "<<'":
        problem = "is inside a quoted here-document, where it cannot be passed safely; unquote the delimiter"
    elif _SUBSCRIPT_COMMAND.search(value) and _EVALUATES.search(script):
        problem = (
            "looks like an array subscript with a command in it, which this script's arithmetic could run"
        )
    else:
        return
    raise InvalidInput(f"The template value {value!r:.80} {problem}.")
