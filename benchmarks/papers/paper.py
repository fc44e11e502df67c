"""Repeats the MGNN paper's experiments, and measures our recipe beside LightGBM. It prints tables and draws curves.

Each run is saved as it ends, so the command can be stopped and started again. Delete the folder to start afresh.
"""

import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.papers.paper_data import TASKS
from benchmarks.papers.paper_methods import METHODS, add_speeds
from flowwarden_model.saving import replace_file

PAPER_TASKS = ("UNSW-NB15 2", "UNSW-NB15 10", "NSL-KDD 2", "NSL-KDD 5")
# The paper's accuracy on PAPER_TASKS, from its tables 2 to 5 and 7 to 10.
PUBLISHED = {
    "MGNN1": (0.902, 0.772, 0.985, 0.986),
    "MGNN3": (0.929, 0.816, 0.986, 0.987),
    "MGNN5": (0.940, 0.826, 0.986, 0.986),
    "MGNN7": (0.943, 0.840, 0.990, 0.975),
    "MGNN9": (0.945, 0.836, 0.972, 0.533),
    "MGNN9_alpha": (0.951, 0.846, 0.992, 0.987),
    "DNN": (0.890, 0.762, 0.979, 0.957),
    "CNN": (0.853, 0.616, 0.979, 0.970),
    "RNN": (0.709, 0.640, 0.927, 0.893),
    "LSTM": (0.813, 0.660, 0.910, 0.865),
    "RF": (0.903, 0.755, 0.929, 0.753),
    "LR": (0.743, 0.538, 0.826, 0.612),
    "KNN": (0.810, 0.622, 0.910, 0.731),
    "DT": (0.897, 0.733, 0.930, 0.763),
    "SVM": (0.653, 0.581, 0.837, 0.702),
}


@dataclass(frozen=True)
class Experiment:
    tasks: tuple[str, ...]
    methods: tuple[str, ...]
    measures: tuple[str, ...] = ("accuracy",)
    seeds: int = 1


EXPERIMENTS = {
    "random": Experiment(
        (*PAPER_TASKS, "CIC-DDoS2019 2"), ("default", "LightGBM"), ("accuracy", "balanced_accuracy", "macro_f1")
    ),
    "strict": Experiment(
        ("KDDTest+ 2", "clean UNSW 2", "clean UNSW 10"),
        ("default", "LightGBM", "default without the graph"),
        ("accuracy", "macro_f1", "false_positive_rate", "microseconds", "training_seconds"),
        seeds=3,
    ),
    "hops": Experiment(PAPER_TASKS, ("no graph", "MGNN1", "MGNN3", "MGNN5", "MGNN7", "MGNN9")),
    "alpha": Experiment(PAPER_TASKS, ("MGNN9", "MGNN9_alpha", "no graph, 2.8 times the rate")),
    "attention": Experiment(
        PAPER_TASKS, ("MGNN9_alpha", "MGNN9_alpha without attention loss", "MGNN9_alpha with λ = 0.5")
    ),
    "baselines": Experiment(PAPER_TASKS, ("DNN", "CNN", "RNN", "LSTM", "RF", "LR", "KNN", "DT", "SVM")),
    "start": Experiment(
        ("NSL-KDD 5",), tuple(f"{name} from a random graph" for name in ("MGNN1", "MGNN5", "MGNN9", "MGNN9_alpha"))
    ),
    "ddos": Experiment(("CIC-DDoS2019 2",), ("MGNN12",), ("accuracy", "balanced_accuracy")),
    "training": Experiment(
        ("UNSW-NB15 2",), ("MGNN9_alpha", "MGNN9_alpha by literal hops"), ("accuracy", "training_seconds")
    ),
    "novelty": Experiment(
        ("unseen types A", "unseen types B"),
        tuple(name for name in METHODS if name.startswith("novelty")),
        ("recall", "false_positive_rate"),
    ),
    "sizes": Experiment(
        ("clean UNSW 2",),
        ("LightGBM", "default", "32-16", "64-32", "192-128-64"),
        ("validation_accuracy", "microseconds"),
    ),
}


def result(folder, task, method, seed, full):
    path = folder / f"{task}, {method}, seed {seed}.pickle"
    if not path.exists():
        click.echo(path.stem, err=True)
        replace_file(path, pickle.dumps(METHODS[method](TASKS[task](), seed, full)))
    return pickle.loads(path.read_bytes())


def cell(runs, measure, task, method):
    values = [run[measure] for run in runs]
    digits = 1 if "seconds" in measure else 4
    text = f"{np.mean(values):.{digits}f}" + (f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else "")
    if measure == "accuracy" and method in PUBLISHED and task in PAPER_TASKS:
        text += f" ({PUBLISHED[method][PAPER_TASKS.index(task)]:.3f})"
    return text


def print_tables(name, experiment, results):
    print(f"\n## {name}")
    for measure in experiment.measures:
        print(f"\n| {measure} | {' | '.join(experiment.tasks)} |\n|---|{'---|' * len(experiment.tasks)}")
        for method in experiment.methods:
            cells = (cell(results[task, method], measure, task, method) for task in experiment.tasks)
            print(f"| {method} | {' | '.join(cells)} |", flush=True)


def draw_curves(path, experiment, results):
    curves = {key: runs[0]["curve"] for key, runs in results.items() if "curve" in runs[0]}
    if not curves:
        return
    figure = Figure((3.2 * len(experiment.tasks) + 2, 3), layout="constrained")
    panels = dict(zip(experiment.tasks, figure.subplots(1, len(experiment.tasks), squeeze=False)[0], strict=True))
    for (task, method), curve in curves.items():
        panels[task].plot(range(1, len(curve) + 1), curve, label=method)
        panels[task].set(title=task, xlabel="epoch")
        panels[task].locator_params("x", integer=True)
    figure.supylabel("validation loss", fontsize="medium")
    figure.legend(*panels[experiment.tasks[0]].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=80)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--full", is_flag=True, help="Give the paper's networks and baselines all rows and 50 epochs.")
@click.option("--out", default="results/paper", type=click.Path(path_type=Path), help="Folder for runs and curves.")
def main(names, full, out):
    folder = out / ("full" if full else "subsample")
    folder.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", module="sklearn")
    torch.set_num_threads(1)
    print("The paper's figures are in brackets; ± is the standard deviation over seeds.")
    with threadpool_limits(1):
        for name in names or EXPERIMENTS:
            experiment = EXPERIMENTS[name]
            results = {
                (task, method): [result(folder, task, method, seed, full) for seed in range(experiment.seeds)]
                for method in experiment.methods
                for task in experiment.tasks
            }
            for task in experiment.tasks if "microseconds" in experiment.measures else ():
                add_speeds(TASKS[task](), [run for method in experiment.methods for run in results[task, method]])
            print_tables(name, experiment, results)
            draw_curves(folder / f"{name}.png", experiment, results)


if __name__ == "__main__":
    main()
