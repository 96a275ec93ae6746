"""Two forests made for effects: EconML's causal forest, and stochtree's Bayesian causal forest."""

import numpy as np
from econml.dml import CausalForestDML
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import ndtr
from stochtree import BCFModel, OutcomeModel

from benchmarks.quality.peers.encoded import EncodedProblem, Predictor, Users
from idum.arrays import Floats


def fit_causal_forest(problem: EncodedProblem) -> Predictor:
    forest = CausalForestDML(
        model_y=problem.trees(LGBMRegressor),
        model_t=problem.trees(LGBMClassifier, 150, 8),
        discrete_treatment=True,
        min_samples_leaf=max(5, problem.leaf // 2),
        random_state=problem.seed,
    )
    forest.fit(problem.y, problem.t, X=problem.log.x, W=problem.w)
    return lambda users: forest.effect(users.x)


def fit_bcf(problem: EncodedProblem) -> Predictor:
    """The posterior mean effect, with stochtree's default priors and a longer chain.

    A yes/no outcome has a probit link, a prior for effects of up to 20 points (the default is 90),
    and a burn-in in place of the greedy warm start. The last two did better than the defaults on
    the development problems that they were tried on.
    """
    propensity, for_new_users = problem.propensity
    general = {"random_seed": problem.seed}
    options = {"num_mcmc": 200, "general_params": general}
    if problem.binary:
        general["outcome_model"] = OutcomeModel(outcome="binary", link="probit")
        general["sample_sigma2_global"] = False
        options["treatment_effect_forest_params"] = {"delta_max": 0.2}
        options |= {"num_gfr": 0, "num_burnin": 100}
    model = BCFModel()
    model.sample(problem.log.x, 1.0 * problem.t, problem.y, propensity, **options)

    def predict(users: Users) -> Floats:
        offered = np.ones(len(users.x))
        draws = model.predict(users.x, offered, for_new_users(users.x), terms=["mu", "tau"])
        baseline, effect = draws["mu_hat"], draws["tau_hat"]
        if problem.binary:
            effect = ndtr(baseline + effect) - ndtr(baseline)
        return effect.mean(1)

    return predict
