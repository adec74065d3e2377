"""Pages of an answer, and the conditions that choose their rows."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from downwind.authoring.dates import to_timestamp
from downwind.core.errors import InvalidInput, suggest
from downwind.core.names import check_name
from downwind.runtime.command import StoreQuestion
from downwind.store.protocol import Query, Row
from downwind.store.sql import placeholders

if TYPE_CHECKING:
    from downwind.runtime.leader import Leader

T = TypeVar("T")

MAX_PAGE = 1000
MAX_COUNTED = 200_000
_MAX_NUMBER = 2**31 - 1


class Page(Struct, Generic[T], frozen=True):
    """One page of a listing."""

    items: list[T]
    total: int
    """How many match in all. Stored rows are counted only to `MAX_COUNTED` past the page's offset."""


class Paged(StoreQuestion[T], kw_only=True):
    limit: int = 100
    offset: int = 0

    def cut(self, items: Sequence[Any]) -> Sequence[Any]:
        check_page(self.limit, self.offset)
        return items[self.offset : self.offset + self.limit]


class Where:
    """Builds a WHERE clause. Values are checked, and always travel as parameters."""

    def __init__(self) -> None:
        self._terms: list[str] = []
        self.parameters: list[Any] = []

    def __str__(self) -> str:
        return f"WHERE {' AND '.join(self._terms)}" if self._terms else ""

    def add(self, term: str, *parameters: object) -> None:
        self._terms.append(term)
        self.parameters += parameters

    def equals(self, column: str, what: str, name: str | None) -> None:
        if name is not None:
            check_name(what, name, InvalidInput)
            self.add(f"{column} = ?", name)

    def among(self, column: str, what: str, names: Collection[str]) -> None:
        if len(names) > MAX_PAGE:
            raise InvalidInput(f"A filter can have at most {MAX_PAGE:,} values, not {len(names):,}.")
        for name in names:
            check_name(what, name, InvalidInput)
        if names:
            self.add(f"{column} IN ({placeholders(names)})", *names)

    def contains(self, column: str, text: str) -> None:
        if text:
            check_name("The text to search for", text, InvalidInput)
            literal = text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
            self.add(f"lower({column}) LIKE lower(?) ESCAPE '!'", f"%{literal}%")

    def within(self, column: str, since: datetime | None, until: datetime | None) -> None:
        if since is not None:
            self.add(f"{column} >= ?", to_timestamp(since, "since"))
        if until is not None:
            self.add(f"{column} <= ? AND {column} <> 0", to_timestamp(until, "until"))

    async def read_page(
        self, leader: "Leader", question: Paged[Any], columns: str, source: str, order: str
    ) -> tuple[list[Row], int]:
        """A page's rows, and its total."""
        limit, offset = question.limit, question.offset
        check_page(limit, offset)
        page = f"SELECT {columns} FROM {source} {self} ORDER BY {order} LIMIT ? OFFSET ?"
        [found] = await leader.browse(Query(page, (*self.parameters, limit, offset)))
        if len(found) < limit and (found or not offset):
            return found, offset + len(found)
        count = f"SELECT count(*) FROM (SELECT 1 FROM {source} {self} LIMIT ?) AS counted"
        [[(total,)]] = await leader.browse(Query(count, (*self.parameters, offset + MAX_COUNTED)))
        return found, total


def check_page(limit: int, offset: int) -> None:
    check_number("limit", limit, 0, MAX_PAGE)
    check_number("offset", offset, 0)


def check_number(what: str, number: object, lowest: int, highest: int = _MAX_NUMBER) -> None:
    if type(number) is not int or not lowest <= number <= highest:
        raise InvalidInput(f"{what} must be a whole number from {lowest} to {highest:,}, not {number!r:.40}.")


def check_choices(what: str, given: Iterable[str], choices: Collection[str]) -> None:
    for value in given:
        if value not in choices:
            raise InvalidInput(f"There is no {what} {value!r:.80}. {suggest(value, choices)}")
