"""The scoring, host and incident agents with their topics in memory and the wall clock in the caller's hands."""

import flowwarden_model
from flowwarden.hosts.extraction import RowExtractor
from flowwarden.incidents import messages
from flowwarden.incidents.host_state import HostState
from flowwarden.incidents.incident_state import IncidentState
from flowwarden.incidents.ranking import standing
from flowwarden.incidents.row_batches import RowBatcher
from flowwarden.settings import Settings

# 2030, so that no generated flow lies in the future.
NOW = 1.9e9


class Agents:
    def __init__(self, settings=None, workers=1, partitions=4, now=NOW, suppressor=None):
        self.settings, self.now, self.partitions = settings or Settings(), now, partitions
        self.model = flowwarden_model.load_channel_model()
        self.written, self._suppressor = [], suppressor
        self.host_log, self.host_stored = [[] for _ in range(partitions)], [{} for _ in range(partitions)]
        self.findings_log, self.findings_stored = [], {}
        self.host_bytes, self._saved = 0, [0] * partitions
        self.backlog = False  # whether flows are still waiting to be scored
        self._extractor, self._reviewed_until = RowExtractor(self.settings), 0.0
        self._batcher = RowBatcher(partitions)
        self.restart(workers)

    def restart(self, workers=None):
        """Everything crashes, and this many workers take over."""
        workers = workers or len(self.hosts)
        self.hosts = []
        for worker in range(workers):
            stored = {n: _live(self.host_stored[n]) for n in range(worker, self.partitions, workers)}
            self.hosts.append(HostState(self.settings, stored, self.partitions, self.now))
        self.incidents = IncidentState(
            self.settings, _live(self.findings_stored), self.now, suppressor=self._suppressor
        )
        self._catch_up()

    def deliver(self, flows, trusted=False):
        self.send(flows, trusted)
        self._catch_up()

    def send(self, flows, trusted=False):
        self._batcher.add(self._extractor.extract(flows, trusted))
        for number, batch in self._batcher.take():
            self.host_log[number].append(content := messages.encode(batch))
            self.host_bytes += len(content)

    def drop_saved_messages(self):
        """As retention would: the host topic's messages that a snapshot covers keep only their offsets."""
        for log, saved in zip(self.host_log, self._saved, strict=True):
            log[:saved] = [b""] * saved

    def feed(self, flows, seconds=2):
        self.deliver(flows)
        return self.wait(seconds)

    def wait(self, seconds):
        """Returns the behaviour and the state of each document that is written."""
        self.now += seconds
        for host in self.hosts:
            while True:
                reports, snapshots = host.step(self.now)
                self.findings_log += reports
                for number, records in snapshots.items():
                    self.host_stored[number] |= records
                    self._saved[number] = host.positions[number].next_offset
                if not host.reviewer.in_round and not snapshots:
                    break
        self._catch_up()
        if not self.backlog and all(
            self.incidents.reviewed.get(n, 0) >= len(log) for n, log in enumerate(self.host_log)
        ):
            self._reviewed_until = self.now
        documents, records, view = self.incidents.step(self.now, self.model, self._reviewed_until)
        self.written += documents
        self.findings_stored |= records
        for log in self.host_log if view else ():
            log.append(messages.encode(view))
        self._catch_up()
        return [(document["rule"]["name"], document["flowwarden"]["state"]) for document in documents]

    def final(self):
        """The standing incidents once all is quiet, in the order in which a file gives them."""
        for _ in range(4):
            self.wait(50_000)
        return self.standing()

    def standing(self):
        return sorted(
            standing(self.written), key=lambda document: (document["event"]["start"], document["event"]["id"])
        )

    def _catch_up(self):
        for host in self.hosts:
            for number, position in host.positions.items():
                for content in self.host_log[number][position.next_offset :]:
                    host.take(number, content, self.now)
                position.next_offset = len(self.host_log[number])
        for content in self.findings_log[self.incidents.next_offset :]:
            self.incidents.take(content)
        self.incidents.next_offset = len(self.findings_log)


def _live(records):
    return {key: value for key, value in records.items() if value}
