"""The R-loss, which judges predicted uplift without knowing any user's true effect.

Nie and Wager, "Quasi-oracle estimation of heterogeneous treatment effects" (Biometrika, 2021).
With m(x) the expected outcome, e_a(x) the propensity of arm a, and t_a = 1 for the arm received:

    R(tau) = mean of ((y - m(x)) - sum over a of (t_a - e_a(x)) tau_a(x))^2

Here y - m(x) is `outcome_residual` [rows], t - e(x) is `treatment_residual` [rows, arms], and tau
is `uplift` [rows, arms]. Both may have a column for control too, where uplift is 0.
"""

import numpy as np

from idum.arrays import Floats


def r_loss(
    outcome_residual: Floats, treatment_residual: Floats, uplift: Floats, weight: Floats
) -> float:
    """R(uplift), as a mean weighted by `weight` [rows]. Lower is better."""
    errors = r_errors(outcome_residual, treatment_residual, uplift)
    return float(np.average(errors**2, weights=weight))


def r_errors(outcome_residual: Floats, treatment_residual: Floats, uplift: Floats) -> Floats:
    """[rows]: the errors that the R-loss squares."""
    return outcome_residual - predicted_residual(treatment_residual, uplift)


def predicted_residual(treatment_residual: Floats, uplift: Floats) -> Floats:
    """[rows]: the outcome residual that this uplift predicts."""
    return (uplift * treatment_residual).sum(1)


def pseudo_outcomes(outcome_residual: Floats, treatment_residual: Floats) -> tuple[Floats, Floats]:
    """For one arm, a target and a weight [rows] whose weighted squared error is the R-loss.

    Any regression that takes weights can then minimise it.
    """
    return outcome_residual / treatment_residual, treatment_residual**2


def fit_constant_effects(
    residuals: Floats, treatment_residual: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """Minimise the R-loss over one constant effect for each arm, for each column of `residuals`.

    Return those effects [arms, columns], and the errors [rows, columns] times the root of `weight`.
    `treatment_residual` must have no column for control.
    """
    root = np.sqrt(weight)[:, None]
    targets = residuals * root
    regressors = treatment_residual * root
    effects = np.linalg.lstsq(regressors, targets)[0]
    return np.asarray(effects, np.float64), targets - regressors @ effects
