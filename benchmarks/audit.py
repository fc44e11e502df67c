"""Measures the audit on labels that were spoiled on purpose: python -m benchmarks.audit"""

import sys
import time

import lightgbm
import numpy as np

from benchmarks.ensemble import markdown
from benchmarks.ensemble_data import load
from flowwarden_model.influence.audit import audit_labels
from flowwarden_model.model import BENIGN
from flowwarden_model.training import Rows, Schedule, fit_network

ROWS = 30_000
SEEDS = range(2)
# A fifth of this attack's rows are marked benign.
PLANTED = {"NSL-KDD": "satan", "UNSW-NB15": "exploits", "NF-UNSW": "exploits", "NF-ToN": "xss", "NF-CIC": "bot"}


def cross_validated_loss(features, attack, random):
    folds, loss = random.integers(5, size=len(attack)), np.empty(len(attack))
    for fold in range(5):
        held = folds == fold
        trees = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(features[~held], attack[~held]))
        loss[held] = np.abs(attack[held] - trees.predict(features[held]))
    return loss


def trial(train, test, planted, seed):
    random, labels = np.random.default_rng(seed), train.labels.to_numpy().copy()
    draws = random.random(len(labels))
    wrong = (labels == planted) & (draws < 0.2) if planted else draws < 0.05
    labels[wrong] = np.where(train.attack[wrong], BENIGN, random.choice(labels[train.attack], wrong.sum()))
    attack, everything = labels != BENIGN, np.ones(len(labels), bool)
    audit = audit_labels(train.features, labels, seed=seed)
    loss = cross_validated_loss(train.features, attack, random)
    rankings = audit.ranking, np.argsort(-audit.influence), np.argsort(-loss)
    watched = (test.labels == planted).to_numpy() if planted else test.attack

    def retrained(rows, targets):
        network = fit_network(Rows(train.features[rows], targets[rows].astype(int)), schedule=Schedule(10), seed=seed)
        flagged = network.scores(test.features) > 0.5
        return flagged[watched].mean(), flagged[~test.attack].mean()

    results = retrained(everything, train.attack), retrained(everything, attack), retrained(~audit.suspect, attack)
    found = [wrong[ranking[: len(wrong) // 10]].sum() / wrong.sum() for ranking in rankings]
    return *found, audit.suspect[wrong].mean(), audit.suspect[~wrong].mean(), *np.transpose(results).ravel()


def rare_labels_kept(train):
    """Each attack in turn is cut down to one row, labelled just `attack`, as an analyst's click would be."""
    labels, kept = train.labels.to_numpy(), []
    for name in sorted(set(labels) - {BENIGN})[:10]:
        rows = np.r_[np.flatnonzero(labels == name)[0], np.flatnonzero(labels != name)[:2000]]
        kept.append(not audit_labels(train.features[rows], np.where(train.attack[rows], "attack", BENIGN)).suspect[0])
    return f"{sum(kept)} of {len(kept)}"


def main():
    ranked, recovered, rare = [], [], []
    for name, attack in PLANTED.items():
        print(name, file=sys.stderr)
        train, test = load(name)
        if len(train.attack) >= 100_000:
            start = time.process_time()
            audit_labels(train.features[:100_000], train.labels.to_numpy()[:100_000])
            print(f"100,000 rows of {name}: {time.process_time() - start:.0f} CPU seconds")
        rare.append([name, rare_labels_kept(train)])
        for planted in (None, attack):
            means = np.mean([trial(train[:ROWS], test, planted, seed) for seed in SEEDS], axis=0)
            shown, case = (
                [f"{mean:.1%}" for mean in means],
                [name, f"a fifth of {planted}" if planted else "5% flipped"],
            )
            clean, spoiled, audited = means[5:8]
            won = f"{(audited - spoiled) / (clean - spoiled):.0%}" if clean - spoiled > 0.002 else "none lost"
            ranked.append(case + shown[:5])
            recovered.append([*case, *shown[5:8], won, " / ".join(shown[8:])])
    rankings = ["In the top 10%: audit", "Cook's distance alone", "Cross-validated loss"]
    markdown(["Set", "Spoiled", *rankings, "Wrong labels set aside", "Right labels set aside"], ranked)
    markdown(["Set", "Spoiled", "Recall: clean", "Spoiled", "Audited", "Won back", "False positives"], recovered)
    markdown(["Set", "Lone labels kept"], rare)


if __name__ == "__main__":
    main()
