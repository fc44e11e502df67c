"""A model version: everything that is needed to give a row its verdict. Scoring on a CPU imports no torch."""

import copy
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden_model.arrays import Matrix
from flowwarden_model.ensemble import Ensemble
from flowwarden_model.errors import ModelError
from flowwarden_model.flows.profile import SiteProfile
from flowwarden_model.model_file import FORMAT, MAX_BYTES, Description, Tensors, pack, unpack
from flowwarden_model.network.devices import place
from flowwarden_model.network.folded import FoldedNetwork, attack_scores
from flowwarden_model.recipes import ChannelRecipe, FlowRecipe, Recipe, Usual
from flowwarden_model.saving import replace_file
from flowwarden_model.tables.labels import BENIGN, MAX_CLASSES

__all__ = ["BENIGN", "Model", "ModelError", "Verdicts"]


class Verdicts(NamedTuple):
    """`attack` is `score > threshold`. `class_index` is the likeliest attack where `attack` holds, and 0 elsewhere."""

    score: NDArray[np.float64]
    attack: NDArray[np.bool_]
    class_index: NDArray[np.uint8]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Change one with `dataclasses.replace`. The ensemble is a second opinion or, with no network, the scorer.

    `usual` and `usual_inputs` are a few typical benign training rows: raw values by field, and as network inputs.
    Only a site model has a `profile`.
    """

    network: FoldedNetwork | None
    recipe: Recipe = field(default_factory=FlowRecipe)
    classes: tuple[str, ...] = (BENIGN, "attack")
    threshold: float = 0.5
    provenance: dict[str, Any] = field(default_factory=dict)
    usual: tuple[Usual, ...] = ()
    usual_inputs: Matrix | None = None
    ensemble: Ensemble | None = None
    profile: SiteProfile | None = None

    def __post_init__(self) -> None:
        inputs = len(self.recipe.fields)
        if not 0 <= self.threshold <= 1:
            raise ModelError(f"the threshold must be within 0..1, not {self.threshold}")
        if not 2 <= len(set(self.classes)) == len(self.classes) <= MAX_CLASSES or self.classes[0] != BENIGN:
            raise ModelError(f"a model has 2 to {MAX_CLASSES} distinct classes, and the first is {BENIGN!r}")
        if self.network is None and (self.ensemble is None or len(self.classes) != 2):
            raise ModelError("a model needs a network, or an ensemble and two classes")
        if self.network is not None:
            self.network.check(inputs, len(self.classes))
        usual = np.empty((0, inputs), np.float32) if self.usual_inputs is None else self.usual_inputs
        if usual.shape != (len(self.usual), inputs) or usual.dtype != np.float32 or not np.isfinite(usual).all():
            raise ModelError(f"each of the {len(self.usual)} usual rows must have {inputs} finite inputs")
        if any(row.keys() != set(self.recipe.fields) for row in self.usual):
            raise ModelError("each usual row must have a value for each field")

    def __repr__(self) -> str:
        return f"<Model {self.version}: {len(self.recipe.fields)} inputs, classes {', '.join(self.classes)}>"

    @property
    def reads_flows(self) -> bool:
        """True for a flow model, which scores any exporter's records; false for a model of a table's own columns."""
        return isinstance(self.recipe, FlowRecipe)

    @property
    def reads_channels(self) -> bool:
        """True for a channel model, which the incident agent asks about beacons."""
        return isinstance(self.recipe, ChannelRecipe)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table model reads; empty for a flow model."""
        return self.recipe.columns

    @cached_property
    def version(self) -> str:
        """The start of the file's SHA-256."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def features(self, table: pl.DataFrame) -> Matrix:
        return self.recipe.features(table)

    def score(self, table: pl.DataFrame) -> Verdicts:
        return self.score_features(self.features(table))

    def score_features(self, x: Matrix) -> Verdicts:
        if self.network is None and self.ensemble is not None:
            score = self.ensemble.score(x).astype(np.float64)
            attack = score > self.threshold
            return Verdicts(score, attack, attack.astype(np.uint8))
        logits = self._logits(x)
        score = attack_scores(logits)
        attack = score > self.threshold
        class_index = attack.astype(np.uint8)
        if len(self.classes) > 2:
            class_index[attack] = logits[1:, attack].argmax(axis=0) + 1
        return Verdicts(score, attack, class_index)

    def opinion(self, table: pl.DataFrame) -> NDArray[np.int8] | None:
        """Whether the ensemble agrees that each row is an attack; None if this model has no second opinion."""
        if self.network is None or self.ensemble is None:
            return None
        return self.ensemble.opinion(self.features(table))

    def on(self, device: str) -> Self:
        """The same version, scoring on `cpu`, `cuda`, `cuda:N`, or (`auto`) whichever is faster for this model."""
        placed = copy.copy(self)
        if self.network is not None:
            placed.__dict__["_logits"] = place(self.network, device)
        return placed

    @cached_property
    def _logits(self) -> Callable[[Matrix], Matrix]:
        assert self.network is not None
        return self.network.logits

    def to_bytes(self) -> bytes:
        return self._file

    @cached_property
    def _file(self) -> bytes:
        tensors = dict(self.network.to_arrays()) if self.network else {}
        if self.ensemble is not None:
            tensors |= {f"ensemble.{name}": array for name, array in self.ensemble.to_arrays().items()}
        if self.usual_inputs is not None:
            tensors["usual"] = self.usual_inputs
        architecture = self.network.architecture if self.network else None
        threshold = float(self.threshold)
        described = Description(
            FORMAT, self.recipe, self.classes, threshold, architecture, self.usual, self.provenance, self.profile
        )
        return pack(described, tensors)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        described, tensors = unpack(data)
        model = cls(
            network=FoldedNetwork.from_arrays(tensors, described.architecture) if described.architecture else None,
            recipe=described.recipe,
            classes=described.classes,
            threshold=described.threshold,
            provenance=described.provenance,
            usual=described.usual,
            usual_inputs=tensors.get("usual"),
            ensemble=_ensemble(tensors, len(described.recipe.fields)),
            profile=described.profile,
        )
        model.__dict__["_file"] = data  # so that the version never depends on how this release would write the file
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace `path` in one step, so that no reader sees half a model."""
        replace_file(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES + 1))
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}") from None
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None


def _ensemble(tensors: Tensors, inputs: int) -> Ensemble | None:
    arrays = {name.removeprefix("ensemble."): array for name, array in tensors.items() if name.startswith("ensemble.")}
    try:
        return Ensemble.from_arrays(arrays, inputs=inputs) if arrays else None
    except ValueError as error:
        raise ModelError(f"the model's ensemble is not valid: {error}") from None
