"""Our worker, with its default settings, against its peers: one broker, the same messages and the same weights.

python -m benchmarks.speed.worker [peers] [traffic] [features] [fetchers] [--flows 1000000] [--rounds 3]
"""

import os
import statistics
from dataclasses import replace

from benchmarks.parts import parse
from benchmarks.speed.race import Contender, ours, peer, race
from benchmarks.speed.workloads import Traffic, filled, own_stack
from flowwarden.control import decisions
from flowwarden.control.suppressions import KIND
from flowwarden.suppressions import rules
from flowwarden_model.model import Model

OURS, EXPERT, BYTEWAX, QUIX = "flowwarden", "expert loop", "Bytewax", "Quix Streams"
PEERS = {
    OURS: ours(),
    "flowwarden, no host memory": ours(incidents=False),
    EXPERT: peer("expert.py"),
    BYTEWAX: peer("bytewax_flow.py", "bytewax[kafka]==0.21.1"),
    QUIX: peer("quix.py", "quixstreams==3.28.1", part=0.5),
    "Faust, tuned": peer("faust_app.py", part=0.2),
}
FASTEST = {name: PEERS[name] for name in (OURS, EXPERT, BYTEWAX)}
TRAFFIC = {
    "0.1% alerts": (Traffic(share=0.001), FASTEST),
    "50% alerts, same documents": (Traffic(share=0.5), {OURS: ours(), EXPERT: peer("expert.py", same_documents=True)}),
    "producer batches of 10": (Traffic(producer_batch=10), FASTEST),
    "batches of 100, 12 partitions": (Traffic(producer_batch=100, partitions=12), FASTEST),
    "lz4": (Traffic(compression="lz4"), FASTEST),
    "zstd, 1 partition": (Traffic(compression="zstd", partitions=1), FASTEST),
    "ten more fields that vary": (Traffic("goflow2-router"), FASTEST),
    "610-byte JSON": (Traffic("goflow2-short"), FASTEST),
    "protobuf": (Traffic("goflow2-protobuf"), {OURS: ours(), EXPERT: peer("expert.py")}),
    "real records": (Traffic(real=True), FASTEST),
}


def alternate(workload, contenders, rounds):
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            results[name].append(race(workload, contender))
    return results


def median(results, figure="per_cpu_second"):
    return statistics.median(getattr(result, figure) for result in results)


def show(title, results):
    print(f"\n{title:<34}{'flows/CPU-s':>12}{'range':>18}{'flows/s':>11}{'peak MB':>9}{'ours ÷ this':>13}")
    for name, runs in results.items():
        rates = sorted(run.per_cpu_second / 1000 for run in runs)
        spread = f"{rates[0]:,.0f}–{rates[-1]:,.0f} k"
        speeds = f"{median(runs):>12,.0f}{spread:>18}{median(runs, 'per_second'):>11,.0f}"
        ratio = median(results[OURS]) / median(runs)
        print(f"  {name:<32}{speeds}{median(runs, 'peak_megabytes'):>9.0f}{ratio:>12.2f}×", flush=True)


def peers(stack, flows, rounds):
    with filled(stack, Traffic(), flows) as workload:
        show("goflow2 JSON, 1% alerts", alternate(workload, PEERS, rounds))


def traffic(stack, flows, rounds):
    for title, (kind, contenders) in TRAFFIC.items():
        if kind.real and not os.environ.get("FLOWWARDEN_DATA"):
            print(f"\n{title}: skipped, as FLOWWARDEN_DATA does not name the folder of public data sets")
            continue
        with filled(stack, kind, flows) as workload:
            show(title, alternate(workload, contenders, rounds))


def features(stack, flows, rounds):
    with filled(stack, Traffic(), flows) as workload:
        model, deployment = Model.load(workload.model_path), workload.deployment
        # They match none of the flows, so that every alert is still due.
        requests = [
            rules.SuppressionForm("benchmark", f"100.{64 + n // 250}.{n % 250}.0/24", port=str(n)) for n in range(1000)
        ]
        suppressions = {it.match.id: it for it in (request.parse("benchmark") for request in requests)}

        def given(contender, model=model, suppressed=False):
            def start(*arguments):
                deployment.activate(model)
                values = suppressions if suppressed else dict.fromkeys(suppressions)
                decisions.record_many(deployment.settings, KIND, values)
                return contender.start(*arguments)

            return Contender(start, contender.settle)

        contenders = {
            OURS: given(ours(), suppressed=True),
            "no incidents": given(ours(incidents=False), suppressed=True),
            "no reasons or suppressions": given(ours(reasons=False)),
            "no second opinion": given(ours(), replace(model, ensemble=None), suppressed=True),
        }
        show("with 1,000 suppressions", alternate(workload, contenders, rounds))


def fetchers(stack, flows, rounds):
    with filled(stack, Traffic(), flows) as workload:
        contenders = {OURS: ours(), "with librdkafka's fetcher": ours(fetcher="librdkafka")}
        show("goflow2 JSON, 1% alerts", alternate(workload, contenders, rounds))


def main():
    options = parse(__doc__, peers, traffic, features, fetchers, flows=1_000_000, rounds=3)
    with own_stack() as stack:
        for part in options.parts:
            part(stack, options.flows, options.rounds)
    print("\nEvery contender raised the same alerts.")


if __name__ == "__main__":
    main()
