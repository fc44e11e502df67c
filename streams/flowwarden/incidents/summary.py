"""What a worker tells the merging agent about its flows: sums by pair of hosts, service and second."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from flowwarden.flow import FLOW_SCHEMA
from flowwarden.incidents.evidence import Evidence, Weighed
from flowwarden.incidents.keys import SECOND, mix
from flowwarden.settings.incidents import DetectionSettings

# Flows summed at once: enough to spread the fixed cost, few enough to stay in the processor's cache.
CHUNK = 32_768
# A tally names its hosts by number only. Addresses come from the one flow in four that travels whole, by its rank.
EXAMPLE_RANKS = 1 << 62
LONGEST_TEXT = 128
CLOCK_READINGS = 32
# From 1970 to 9000: what lies outside cannot be written as a date once a duration is added.
LATEST = 7030 * 365 * 86_400 * SECOND

_SUMS = ("flows", "attacks", "packets", "bytes", "weight")
_IDENTITY = ("client", "server", "port", "protocol", "bulk")


@dataclass(frozen=True)
class Tallies:
    """Rules give the same answer however far `rows` have been summed, which is why order does not matter."""

    rows: pl.DataFrame
    examples: pl.DataFrame

    def to_bytes(self) -> tuple[bytes, bytes]:
        return _ipc(self.rows), _ipc(self.examples)

    @classmethod
    def from_bytes(cls, parts: tuple[bytes, bytes]) -> "Tallies":
        return cls(*(pl.read_ipc_stream(part) for part in parts))


@dataclass(frozen=True)
class Summary:
    pools: dict[str, Tallies]
    # A few flows' exporters and start times, from which each exporter's clock is read.
    readings: list[tuple[str | None, int]]

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(({name: pool.to_bytes() for name, pool in self.pools.items()}, self.readings))

    @classmethod
    def from_bytes(cls, message: bytes) -> "Summary":
        shape = tuple[dict[str, tuple[bytes, bytes]], list[tuple[str | None, int]]]
        pools, readings = msgspec.msgpack.decode(message, type=shape)
        return cls({name: Tallies.from_bytes(parts) for name, parts in pools.items()}, readings)


def usable(flows: pl.DataFrame) -> pl.Series:
    """Whether a flow has both addresses and a start time."""
    start = flows["start"].to_physical()
    timed = ((start >= 0) & (start < LATEST)).fill_null(False)
    return timed & flows["src_ip"].is_not_null() & flows["dst_ip"].is_not_null()


def summarise(flows: pl.DataFrame, settings: DetectionSettings, trusted: bool) -> Iterator[Summary]:
    """Every flow must be `usable`. Verdicts are read from an `attack` column, if there is one."""
    for chunk in flows.iter_slices(CHUNK):
        evidence = Evidence(chunk, settings)
        pools = {name: rows for name, rows in evidence.pools(trusted).items() if len(rows.rows)}
        exporters, step = chunk["exporter"], chunk.height // CLOCK_READINGS + 1
        readings = zip(_shortened(exporters.gather_every(step)), evidence.start[::step].tolist(), strict=True)
        yield Summary({name: _tallies(chunk, evidence, rows) for name, rows in pools.items()}, list(readings))


def tally_keys(rows: pl.DataFrame) -> pl.Series:
    columns = [rows[name].to_numpy() for name in _IDENTITY]
    return pl.Series("tally", mix(*columns, rows["weight"].to_numpy() > 0, rows["first"].to_numpy() // SECOND))


def _tallies(flows: pl.DataFrame, evidence: Evidence, weighed: Weighed) -> Tallies:
    at, weights = weighed.rows, weighed.weights
    # A heavy flow may prove an incident alone, so it is always an example.
    ranks = evidence.rank.take(at) >> (weights > 10).astype(np.uint8) * 2
    rows = pl.DataFrame(
        {
            "client": evidence.client.take(at),
            "server": evidence.server.take(at),
            "port": evidence.port.take(at),
            "protocol": evidence.protocol.take(at).astype(np.uint8),
            "bulk": evidence.bulk.take(at).view(np.uint8),
            "first": evidence.start.take(at),
            "flows": np.ones(len(at), np.uint16),
            "attacks": evidence.attack.take(at).astype(np.uint16),
            "weight": weights,
            "rank": ranks,
            **evidence.volume(at),
        }
    )
    carried = (ranks < EXAMPLE_RANKS) & (weights > 0)
    # Summing costs more than it saves unless most rows repeat, as they do in a flood from one host.
    if rows.height > 256 and (keys := tally_keys(rows)).approx_n_unique() < rows.height / 2:  # type: ignore[operator]
        rows, at = _summed(rows.with_columns(keys, at=at))
        ranks = rows["rank"].to_numpy()
        # Many copies of one record share one rank, and so one chance to be an example.
        carried = ((ranks < EXAMPLE_RANKS) | (rows["flows"].to_numpy() >= 32)) & (rows["weight"].to_numpy() > 0)
    chosen = at[carried]
    examples = flows[FLOW_SCHEMA.names()][chosen].hstack(
        [pl.Series("rank", ranks[carried]), pl.Series("reply", evidence.reply.take(chosen))]
    )
    texts = [_shortened(examples[name]) for name in ("exporter", "id", "label")]
    return Tallies(rows.hstack([pl.Series("example", carried)]), examples.with_columns(texts))


def _summed(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    summed = rows.group_by("tally").agg(
        pl.col(_IDENTITY).first(),
        pl.col(_SUMS).sum(),
        pl.col("first", "rank").min(),
        pl.col("last").max(),
        pl.col("at").get(pl.col("rank").arg_min()),
    )
    schema = rows.drop("tally", "at").schema
    return summed[schema.names()].cast(schema), summed["at"].to_numpy()


def _shortened(texts: pl.Series) -> pl.Series:
    """Whoever writes to the flow topic chooses these, and must not be able to make a summary too large to send."""
    return texts.str.head(LONGEST_TEXT) if (texts.str.len_bytes() > LONGEST_TEXT).any() else texts


def _ipc(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()
