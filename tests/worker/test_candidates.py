import json
from dataclasses import replace

import msgspec
import numpy as np

from flowwarden.formats import flow_lines
from flowwarden.formats.packed import Packed
from flowwarden.kafka.fetching import Batch, MessageTable
from flowwarden.scoring.notable.candidate import Envelope
from flowwarden.scoring.serving import ServedModels
from flowwarden.settings import Settings
from flowwarden.worker.scoring import ScoringHandler
from testkit.alert_samples import probes
from testkit.office import flagging


class NoHeaders:
    def with_first_header(self, table, name):
        return np.arange(0)


def test_small_batches_that_wait_for_the_commit_keep_their_places_and_their_model(shipped, monkeypatch):
    monkeypatch.setattr("flowwarden.kafka.writer.TopicWriter.send", lambda *_: None)
    flows = probes(60, lambda n: {"src_ip": f"10.0.1.{n}", "dst_port": 1 + n, "src_bytes": 40 + n, "id": str(n)})
    first = flagging(shipped, flows, 0.5)
    models = [ServedModels(model, False) for model in (first, replace(first, provenance={}))]
    lines, serving = flow_lines(flows).splitlines(), []
    handler = ScoringHandler(Settings(), lambda: serving[-1])
    handler.filters["suppression"] = lambda attacks, _: attacks.array("dst_port") % 7 == 0

    def feed():
        for at in range(0, 60, 10):
            serving.append(models[at >= 40])
            rows, sources = np.arange(at, at + 10), [((f"topic-{at}", number), 0) for number in (0, 1)]
            table = MessageTable(Packed.of(lines[at : at + 10]), rows + 500, rows % 2, rows, sources, NoHeaders())
            handler.handle(Batch(table, (), {}, 0))

    feed()
    handler.revoked()
    assert handler.drain() == []
    feed()
    alerts = [json.loads(msgspec.msgpack.decode(it.value, type=Envelope).document) for it in handler.drain()]
    due = [n for n in np.flatnonzero(first.score(flows).attack).tolist() if (n + 1) % 7]
    assert len(due) > 20 and [(it["flowwarden"]["origin"], it["rule"]["version"]) for it in alerts] == [
        (
            {"topic": f"topic-{n // 10 * 10}", "partition": n % 2, "offset": 500 + n, "index": 0, "id": str(n)},
            models[n >= 40].model.version,
        )
        for n in due
    ]
    assert handler.drain() == []


def test_a_worker_writes_each_notable_flow_once_and_counts_the_rest(deployment, wary):
    deployment.values |= {"emit": "notable", "alert_delay": 0, "incidents": False, "learning": False}
    deployment.activate(wary)
    lines = flow_lines(probes(200, lambda n: {"src_ip": f"10.0.1.{n % 5}", "dst_port": 1 + n % 5})).splitlines()
    deployment.produce(lines, run=7)
    worker = deployment.worker()
    worker.wait_until(lambda: len(deployment.alerts()) >= 5 and worker.metric("flowwarden_alerts_held_total") >= 195)
    assert worker.stop() == 0
    messages = {(it.partition(), it.offset()): it for it in deployment.messages(deployment.settings.flow_topics[0])}
    alerts = deployment.alerts()
    assert sorted(alert["source"]["ip"] for alert in alerts) == [f"10.0.1.{n}" for n in range(5)]
    for alert in alerts:
        origin = alert["flowwarden"]["origin"]
        assert json.loads(messages[origin["partition"], origin["offset"]].value())["src_ip"] == alert["source"]["ip"]
