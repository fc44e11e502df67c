"""A finding: one behaviour of one host on one day. Findings merge into an incident, to the same whole in any order."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowwarden.behaviours.example import Example
from flowwarden.hosts.storage import PackedRecords, Records, joined, pack, unpack

T = TypeVar("T")

EXAMPLES, NAMED_PEERS = 5, 10
# Peers are counted exactly up to this many, and beyond it to about 3% from the smallest of their hashes.
PEER_SKETCH = 1024
MAX_TOTAL = 1 << 62
# As many are listed, so that a search finds each host. In this order, forged sources cannot push out the site's own.
LISTED_PEER = np.dtype([("outside", "?"), ("high", "<u8"), ("low", "<u8")])

pack_examples, _unpack_examples = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Example]).decode


class Finding(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """`client`, `server`, `port` and `protocol` are None where there are many."""

    key: int
    track: int
    behaviour: str
    day: int
    site: str | None = None
    client: str | None = None
    server: str | None = None
    port: int | None = None
    protocol: int | None = None
    direction: str
    servers: tuple[tuple[int, int], tuple[int, int]]  # the halves of the lowest address, and of the highest
    first: int
    latest: int  # the latest start
    last: int  # the latest end
    flows: int
    attacks: int = 0  # flows that the model flagged
    trusted: bool = False  # whether that model is to be believed
    packets: int = 0
    bytes_: int = 0
    peer_hashes: bytes = b""
    peers: list[tuple[int, int, int]] = []  # the first of those, each with the halves of its address
    more_peers: PackedRecords | None = None  # of LISTED_PEER, where `peers` does not have them all
    port_numbers: bytes = b""  # in order, two bytes each
    packed_examples: bytes = b""  # as objects they would be over half of its size, and most are never shown
    facts: dict[str, float] = {}
    questions: dict[str, int] = {}

    @property
    def from_inside(self) -> bool:
        return self.direction in ("internal", "outbound")

    @property
    def examples(self) -> list[Example]:
        return _unpack_examples(self.packed_examples) if self.packed_examples else []

    @property
    def peer_count(self) -> int:
        hashes = np.frombuffer(self.peer_hashes, "<u4")
        if len(hashes) < PEER_SKETCH:
            return len(hashes)
        return min(self.flows, max(PEER_SKETCH, (PEER_SKETCH - 1 << 32) // max(int(hashes[-1]), 1)))

    @property
    def listed_peers(self) -> Records:
        if self.more_peers:
            return unpack(self.more_peers, LISTED_PEER)
        return np.array([(False, high, low) for _, high, low in self.peers], LISTED_PEER)

    @property
    def ports(self) -> NDArray[np.uint16]:
        """Without 0, which stands for no port."""
        return np.trim_zeros(np.frombuffer(self.port_numbers, "<u2"))


def merged(lead: Finding, findings: Sequence[Finding]) -> Finding:
    """The whole that `findings` add up to. Its facts are those of `lead`, which is one of them."""
    if len(findings) == 1:
        return lead
    ends = [server for finding in findings for server in finding.servers]
    examples = {example.rank: example for finding in findings for example in finding.examples}
    named = sorted({peer for finding in findings for peer in finding.peers})
    many = len(named) > NAMED_PEERS or any(finding.more_peers for finding in findings)
    return msgspec.structs.replace(
        lead,
        **{name: only(getattr(it, name) for it in findings) for name in ("client", "server", "port", "protocol")},
        servers=(min(ends), max(ends)),
        first=min(finding.first for finding in findings),
        latest=max(finding.latest for finding in findings),
        last=max(finding.last for finding in findings),
        **{
            name: min(sum(getattr(finding, name) for finding in findings), MAX_TOTAL)
            for name in ("flows", "attacks", "packets", "bytes_")
        },
        peer_hashes=peer_sketch(np.frombuffer(b"".join(finding.peer_hashes for finding in findings), "<u4")),
        peers=named[:NAMED_PEERS],
        more_peers=peer_list(joined([finding.listed_peers for finding in findings])) if many else None,
        port_numbers=np.unique(np.concatenate([finding.ports for finding in findings])).tobytes(),
        packed_examples=pack_examples([examples[rank] for rank in sorted(examples)[:EXAMPLES]]),
    )


def peer_sketch(hashes: NDArray[np.uint32]) -> bytes:
    return np.unique(hashes)[:PEER_SKETCH].astype("<u4").tobytes()


def peer_list(peers: Records) -> PackedRecords:
    ordered = peers.take(np.lexsort((peers["low"], peers["high"], peers["outside"])))
    return pack(ordered.compress(np.append(True, ordered[1:] != ordered[:-1]))[:PEER_SKETCH])


def only(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
