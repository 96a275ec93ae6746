"""causalml's five meta-learners, on regularised LightGBM."""

from causalml.inference import meta
from lightgbm import LGBMClassifier, LGBMRegressor

from benchmarks.quality.peers.encoded import EncodedProblem, Predictor


def fit(letter: str, problem: EncodedProblem) -> Predictor:
    """The learner named by `letter`: s, t, x, r or dr."""
    log = (problem.log.x, problem.t, problem.y)
    kind = "Classifier" if problem.binary else "Regressor"
    outcome = problem.trees(LGBMClassifier if problem.binary else LGBMRegressor)
    if letter in "st":
        learner = getattr(meta, f"Base{letter.upper()}{kind}")(outcome)
        learner.fit(*log)
        return lambda users: learner.predict(users.x)

    # Pseudo-effects of a yes/no outcome are mostly noise, so their model is smaller.
    effect = problem.trees(LGBMRegressor, *((100, 8) if problem.binary else ()))
    propensity, for_new_users = problem.propensity
    if letter == "x":
        if problem.binary:
            learner = meta.BaseXClassifier(outcome_learner=outcome, effect_learner=effect)
        else:
            learner = meta.BaseXRegressor(outcome)
        learner.fit(*log, p=propensity)
        return lambda users: learner.predict(users.x, p=for_new_users(users.x))
    if letter == "r":
        learner = getattr(meta, f"BaseR{kind}")(
            outcome_learner=outcome, effect_learner=effect, random_state=problem.seed
        )
        learner.fit(*log, p=propensity, verbose=False)
    else:
        learner = meta.BaseDRRegressor(
            learner=problem.trees(LGBMRegressor), treatment_effect_learner=effect
        )
        learner.fit(*log, p=propensity, seed=problem.seed)
    return lambda users: learner.predict(users.x)
