"""Runs each compiled loop once, so that it is compiled or loaded before a worker takes any partition."""

import json
import time

import numpy as np
import polars as pl
from kafka.record.default_records import DefaultRecordBatchBuilder

from flowwarden.documents.event_id import stable_values
from flowwarden.formats import Decoder
from flowwarden.formats.warm_up import compile_decoder
from flowwarden.hosts.extraction import RowExtractor
from flowwarden.hosts.storage import pack
from flowwarden.incidents import messages
from flowwarden.incidents.host_state import HostState
from flowwarden.incidents.row_batches import RowBatcher
from flowwarden.kafka.dead_letters import SCORED
from flowwarden.kafka.fetching import MessageTable
from flowwarden.kafka.fetching.arena import Arena
from flowwarden.kafka.fetching.record_batches import BatchQueue
from flowwarden.kafka.fetching.responses import PartitionData, read_response
from flowwarden.kafka.fetching.unpacking import unpack
from flowwarden.names.geoip import compile_search
from flowwarden.scoring.alerts import AlertWriter
from flowwarden.scoring.models import open_model
from flowwarden.scoring.notable.shortlist import Shortlist
from flowwarden.scoring.reasons import MAX_FIELDS, round_quoted
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.settings import Settings
from flowwarden_model.flows.failures import tcp_outcomes
from flowwarden_model.flows.features import group_values

_FLOWS, _START, _DAY = 60, 1_700_000_000, 86_400


def warm_up() -> None:
    """It connects to nothing, counts in no metric, and reads no setting."""
    settings, model = Settings.model_construct(), open_model(None, "cpu")
    compile_decoder()
    compile_search()
    fetched = _fetched(_sweeps())
    fetched.first_headers(SCORED)
    verdicts = add_verdicts(Decoder(settings).decode(fetched.values).flows, model)
    verdicts = verdicts.hstack(fetched.origins(verdicts["message"].to_numpy()))
    AlertWriter(settings).encode(verdicts, model)
    stable_values(verdicts["score"])  # these four are for table models, and for learning
    round_quoted(np.zeros((1, MAX_FIELDS), np.intp), np.zeros((1, MAX_FIELDS)))
    group_values(verdicts)
    tcp_outcomes(verdicts)
    Shortlist(settings).choose(verdicts)

    state = HostState(settings, {0: {}}, 1, time.time())
    batcher, extracted = RowBatcher(1), RowExtractor(settings).extract(verdicts)
    batcher.add(extracted)
    pack(extracted.clients)
    for _, batch in batcher.take():
        state.take(0, messages.encode(batch), time.time())
    state.reviewer.urgent(time.time())
    while state.reviewer.has_work():
        state.reviewer.step()
    state.reviewer.memory.history([0], _START // _DAY + 1).habits(pl.Series([0], dtype=pl.UInt64))


def _sweeps() -> list[bytes]:
    """One on each of two days, so that the second has a history."""
    flow = {"src_ip": "10.0.0.1", "src_port": 40000, "dst_port": 23, "protocol": 6, "src_packets": 1, "src_bytes": 44}
    starts = (_START + number + number % 2 * _DAY for number in range(_FLOWS))
    return [json.dumps(flow | {"start": it, "dst_ip": f"10.0.1.{at}"}).encode() for at, it in enumerate(starts)]


def _fetched(values: list[bytes]) -> MessageTable:
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    for offset, value in enumerate(values):
        builder.append(offset, None, None, value, [("any", None)])
    arena, queue, batch = Arena(), BatchQueue([("flows", 0)]), builder.build()
    read_response(arena.bytes, 0, 13)  # zeros are an answer with no topic
    arena.bytes[: len(batch)] = np.frombuffer(batch, np.uint8)
    queue.add(arena.bytes, ("flows", 0), PartitionData(b"", 0, 0, len(values), [], slice(0, len(batch))), 0)
    return unpack(arena, queue, len(values), len(batch)).messages
