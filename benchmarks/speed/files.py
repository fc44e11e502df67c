"""`flowwarden score` against pandas or polars with the same model in torch, on large files and on a small one."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import click

import flowwarden_model
from benchmarks.speed.race import ONE_THREAD
from flowwarden.formats import flow_lines
from testkit.office import flagging
from testkit.records import varied_flows

FOLDER = Path(__file__).parents[2] / "results/files"
PEER = [sys.executable, Path(__file__).with_name("peers") / "frame_score.py"]
SMALL = 1000


def run(command):
    """CPU seconds, seconds, and the ids of the flagged flows."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, check=True)
    wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    rows = map(json.loads, done.stdout.split(b"\n")[:-1] if done.stdout.strip() else [])
    ids = {str(row.get("flowwarden", {}).get("origin", row)["id"]) for row in rows}
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, ids


@click.command()
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(rows, runs):
    FOLDER.mkdir(parents=True, exist_ok=True)
    flows = varied_flows(rows)
    wary = flagging(flowwarden_model.load(device="cpu"), flows, 0.01)
    # Halfway to the next score, since torch rounds otherwise and many rows may tie at the threshold.
    scores = wary.score(flows).score
    threshold = (wary.threshold + scores[scores > wary.threshold].min()) / 2
    replace(wary, threshold=threshold).save(model := FOLDER / "model.safetensors")
    for name, part in (("large", flows), ("small", flows.head(SMALL))):
        part.drop("label").write_csv(FOLDER / f"{name}.csv")
        (FOLDER / f"{name}.jsonl").write_bytes(flow_lines(part))
    contenders = {
        "flowwarden score": lambda path: [sys.executable, "-m", "flowwarden", "score", path, "--model", model],
        "pandas and torch": lambda path: [*PEER, path, model, "pandas"],
        "pandas with pyarrow's reader, and torch": lambda path: [*PEER, path, model, "pyarrow"],
        "polars and torch": lambda path: [*PEER, path, model, "polars"],
    }
    print(f"## Files: {rows:,} flows, 1% flagged, one thread, median of {runs}\n")
    print(f"| File | Program | CPU s | Against ours | Without start-up | {SMALL:,} flows, s | Other verdicts |")
    print("|---|---|---|---|---|---|---|")
    for suffix in ("csv", "jsonl"):
        results = {(name, size): [] for name in contenders for size in ("large", "small")}
        for _ in range(runs):
            for (name, size), taken in results.items():
                taken.append(run(contenders[name](FOLDER / f"{size}.{suffix}")))
        cpu = {key: statistics.median(it[0] for it in taken) for key, taken in results.items()}
        ours = next(iter(contenders))
        for name in contenders:
            whole = cpu[name, "large"] / cpu[ours, "large"]
            net = (cpu[name, "large"] - cpu[name, "small"]) / (cpu[ours, "large"] - cpu[ours, "small"])
            small = statistics.median(it[1] for it in results[name, "small"])
            differing = len(results[name, "large"][0][2] ^ results[ours, "large"][0][2])
            ratios = f"{whole:.1f}× | {net:.1f}×"
            print(f"| {suffix} | {name} | {cpu[name, 'large']:.2f} | {ratios} | {small:.2f} | {differing} |")
        (FOLDER / f"large.{suffix}").unlink()


if __name__ == "__main__":
    main()
