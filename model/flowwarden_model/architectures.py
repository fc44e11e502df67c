"""The shapes of network that can be trained, by name."""

from dataclasses import dataclass

PAPER_WIDTHS = (64, 128, 268, 268)


@dataclass(frozen=True)
class Architecture:
    """One block (graph layer, dense layer, tanh) for each of `widths`. With no hops it is a plain dense network."""

    widths: tuple[int, ...] = (64, 64, 64)
    hops: int = 3
    alpha: float = 1.0


ARCHITECTURES = {
    "small": Architecture((64, 64, 64)),
    "wide": Architecture((128, 128, 64)),
    **{f"MGNN{hops}": Architecture(PAPER_WIDTHS, hops) for hops in (*range(1, 10), 12)},
    "MGNN9_alpha": Architecture(PAPER_WIDTHS, 9, 2.8),
}
