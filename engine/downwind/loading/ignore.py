"""`.airflowignore` files, in both of Airflow's syntaxes."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

IGNORE_FILE = ".airflowignore"
Syntax = Literal["glob", "regexp"]


class Rule(NamedTuple):
    matches: Callable[[str, bool], object]
    """Takes a path relative to the DAG folder, and whether that is a directory."""
    ignores: bool = True


def is_ignored(path: str, is_directory: bool, rules: tuple[Rule, ...]) -> bool:
    """The last rule that matches decides."""
    for rule in reversed(rules):
        if rule.matches(path, is_directory):
            return rule.ignores
    return False


@lru_cache(maxsize=256)
def parse_rules(text: str, syntax: Syntax, directory: str) -> tuple[Rule, ...]:
    """`directory` is where the file is, such as "" or "etl/". As in Airflow, a bad pattern is passed over."""
    rules = []
    for line in text.splitlines():
        if pattern := line.partition("#")[0].rstrip():
            with suppress(re.error, ValueError):
                rules.append(_regexp_rule(pattern) if syntax == "regexp" else _glob_rule(pattern, directory))
    return tuple(rules)


def _regexp_rule(pattern: str) -> Rule:
    search = re.compile(pattern).search
    return Rule(lambda path, _: search(path))


def _glob_rule(pattern: str, directory: str) -> Rule:
    from pathspec import GitIgnoreSpec

    glob = pattern.removeprefix("!")
    if glob == "/":
        raise ValueError("it matches nothing")
    [compiled] = GitIgnoreSpec.from_lines([pattern]).patterns
    anchored, directories_only = "/" in glob.rstrip("/"), glob.endswith("/")

    def matches(path: str, is_directory: bool) -> object:
        if directories_only and not is_directory:
            return False
        name = path.removeprefix(directory) if anchored else path.rpartition("/")[2]
        return compiled.match_file(f"{name}/" if is_directory else name)

    return Rule(matches, bool(compiled.include))
