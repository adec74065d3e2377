"""What crosses a Link. Each message holds all that one turn of the loop has gathered.

Old and new code exchange these, so a new field needs a default, and none may change its meaning.
"""

from msgspec import Struct, msgpack


class ToLeader(Struct, omit_defaults=True):
    sender: str
    oldest_open: int
    """The sender will never again ask about a request with a lower number."""
    requests: list[tuple[int, bool, bytes]] = []
    """Each with its number, and whether it has been sent before."""
    cancelled: list[int] = []


class ToFollower(Struct, omit_defaults=True):
    replies: list[tuple[int, bytes]] = []
    stand_back: bool = False
    """The lead is about to be free, and is meant for another engine."""


encode = msgpack.Encoder().encode
decode_to_leader = msgpack.Decoder(ToLeader).decode
decode_to_follower = msgpack.Decoder(ToFollower).decode
