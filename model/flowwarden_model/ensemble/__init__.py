"""An ensemble of selective perceptrons: a second opinion on a flagged flow, which may abstain.

Scoring needs numpy alone. `flowwarden_model.ensemble.fitting` trains one.
"""

from flowwarden_model.ensemble.voting import ABSTAIN, AGREE, DISAGREE, OPINIONS, Ensemble, tally

__all__ = ["ABSTAIN", "AGREE", "DISAGREE", "OPINIONS", "Ensemble", "tally"]
