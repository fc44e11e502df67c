"""What each format costs to decode, from a topic and from a file; what bad messages cost, and how files scale.

python -m benchmarks.speed.formats [decoding] [speeds] [bad_messages] [scaling] [--flows 100000] [--rounds 3]
"""

import contextlib
import itertools
import os
import signal
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks.parts import parse
from benchmarks.speed.race import ONE_THREAD, cpu_seconds, peak_megabytes
from benchmarks.speed.workloads import own_stack
from flowwarden.allocation import keep_freed_memory
from flowwarden.files import FlowFiles
from flowwarden.formats import Decoder
from flowwarden.formats.packed import Packed
from flowwarden.scoring.models import open_model
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.settings.formats import FormatSettings
from testkit import records
from testkit.harness import FLOWWARDEN, Deployment

REFERENCE = "goflow2"
BATCH = 8000


def quiet_model():
    """The shipped weights, flagging nothing: an alert costs the same in every format."""
    return replace(open_model(None, "cpu"), threshold=1.0)


def cpu_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def from_topic(deployment, worker, messages):
    """The worker is paused while the topic fills, so that it reads at its own pace."""
    scored = worker.metric("flowwarden_flows_total", outcome="scored")
    worker.process.send_signal(signal.SIGSTOP)
    deployment.produce(messages, 1000)
    before = cpu_seconds(process := psutil.Process(worker.process.pid))
    worker.process.send_signal(signal.SIGCONT)
    deployment.drained()
    spent = cpu_seconds(process) - before
    assert worker.metric("flowwarden_flows_total", outcome="scored") - scored == len(messages)
    return spent


def from_file(path, model, count):
    def score():
        assert sum(add_verdicts(flows, model).height for flows in FlowFiles([path], FormatSettings())) == count

    return cpu_of(score)


def decoding(folder, count, rounds):
    keep_freed_memory()
    print(f"\nCPU for the decoder alone, from messages to the flow table; median of {10 * rounds}")
    print(f"{'':<22}{'µs a flow, of 8,192':>22}{'ms a batch of 100':>20}")
    for format in records.WRITERS:
        messages = records.messages(format, records.flows_for(format, 8192))
        decoder = Decoder(FormatSettings(header=records.HEADERS[format] if format in records.NEED_A_HEADER else None))
        large, small = (
            statistics.median(cpu_of(partial(decoder.decode, batch)) for _ in range(10 * rounds))
            for batch in (Packed.of(messages[:8192]), Packed.of(messages[:100]))
        )
        print(f"{format:<22}{large / 8192 * 1e6:>22.2f}{small * 1e3:>20.2f}", flush=True)


def speeds(folder, count, rounds):
    model, two_way = quiet_model(), records.varied_flows(count)
    one_way = records.one_way(two_way)
    print(f"\nµs of CPU to read and score a flow, least of {rounds}; no alerts or incidents")
    print(f"{'':<22}{'bytes':>6}{'topic':>9}{'÷ goflow2':>11}{'file':>9}{'÷ goflow2':>11}")
    with own_stack() as stack, contextlib.ExitStack() as deployments:
        workers, results = {}, {}
        for format in records.WRITERS:
            flows = one_way if format.startswith(records.ONE_WAY) else two_way
            messages = records.messages(format, flows)
            (path := folder / "flows").write_bytes(records.file_bytes(format, flows))
            header = records.HEADERS[format] if format in records.NEED_A_HEADER else None
            if header not in workers:
                (home := folder / format).mkdir()
                values = {"incidents": False, "session_timeout": 60} | ({"header": header} if header else {})
                deployment = deployments.enter_context(Deployment(stack, home, **values))
                version = deployment.activate(model)
                workers[header] = deployment, deployment.worker().ready().serving(version)
            topic = min(from_topic(*workers[header], messages) for _ in range(rounds))
            file = min(from_file(path, model, count) for _ in range(rounds))
            results[format] = topic, file
            cells = (
                f"{cost / count * 1e6:>9.2f}{cost / reference:>10.2f}×"
                for cost, reference in zip(results[format], results[REFERENCE], strict=True)
            )
            print(f"{format:<22}{sum(map(len, messages)) // count:>6}{''.join(cells)}", flush=True)


def bad_messages(folder, count, rounds):
    serial = itertools.count()
    damages = {
        "none": lambda message: message,
        "cut short": lambda message: message[:-9],
        "binary": lambda message: bytes(range(200)),
        "unknown JSON": lambda message: b'{"level": "info", "key %d": 1}' % next(serial),
        "text": lambda message: b"Restarting, attempt %d" % next(serial),
        "bad value": lambda message: message.replace(b"10.0.0.", b"10.0.0.999").replace(b"\x04\n\0\0", b"\x03\n\0\0"),
    }
    print(f"\nDecoding {BATCH:,} messages of which 1% are bad, against a clean batch")
    print(f"{'':<22}" + "".join(f"{name:>14}" for name in list(damages)[1:]))
    for format in (REFERENCE, "goflow2-protobuf", "zeek", "zeek-tsv"):
        sound, decoder = records.messages(format, records.flows_for(format, BATCH)), Decoder(FormatSettings())
        runs = []
        for _ in range(4 * rounds):  # made anew each time, so that no bad message has been seen before
            batches = ([it if n % 100 else damage(it) for n, it in enumerate(sound)] for damage in damages.values())
            runs.append([cpu_of(partial(decoder.decode, Packed.of(batch))) for batch in batches])
        clean, *costs = map(min, zip(*runs, strict=True))
        print(f"{format:<22}" + "".join(f"{cost / clean:>13.2f}×" for cost in costs), flush=True)


def scored(path, model):
    """CPU seconds and peak megabytes of `flowwarden score`."""
    command = [*FLOWWARDEN, "score", path, "--model", model]
    with psutil.Popen(command, env=os.environ | ONE_THREAD, stdout=DEVNULL, stderr=DEVNULL) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            with contextlib.suppress(IndexError):  # it has just ended
                peak = peak_megabytes(process)
            time.sleep(0.02)
        seconds = cpu_seconds(process)
        assert process.wait() == 0
    return seconds, peak


def scaling(folder, count, rounds):
    quiet_model().save(model := folder / "quiet.safetensors")
    print(f"\n`flowwarden score` on {2 * count:,} flows, and on ten times as many")
    print(f"{'':<22}{'CPU s':>8}{'× 10':>8}{'peak MB':>10}{'× 10':>8}")
    for format in ("zeek", "zeek-tsv"):
        content, figures = records.file_bytes(format, records.flows_for(format, 2 * count)), []
        for copies in (1, 10):
            with (path := folder / "flows").open("wb") as file:
                file.writelines([content] * copies)
            figures.append(scored(path, model))
        (seconds, peak), (longer, higher) = figures
        print(f"{format:<22}{seconds:>8.2f}{longer:>8.2f}{peak:>10.0f}{higher:>8.0f}", flush=True)


def main():
    options = parse(__doc__, decoding, speeds, bad_messages, scaling, flows=100_000, rounds=3)
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            part(Path(folder), options.flows, options.rounds)


if __name__ == "__main__":
    main()
