"""Keeps polls that began together from falling due together."""

_GOLDEN_RATIO = 0.6180339887498949
"""Its multiples, less their whole parts, fill the range from 0 to 1 evenly at any count."""
_SECONDS_FOR_EACH = 0.01


class Spreader:
    __slots__ = ("_crowd", "_second")

    def __init__(self) -> None:
        self._second = self._crowd = 0

    def delay(self, now: float, at_most: float) -> float:
        """How much later to poll: nothing for a poll on its own, and more the larger the crowd."""
        if int(now) != self._second:
            self._second, self._crowd = int(now), 0
        place = self._crowd
        self._crowd += 1
        return place * _GOLDEN_RATIO % 1 * min(at_most, place * _SECONDS_FOR_EACH)
