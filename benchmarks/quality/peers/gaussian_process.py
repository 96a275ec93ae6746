"""A T-learner on scikit-learn's Gaussian process, which suits small logs."""

from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.preprocessing import StandardScaler

from benchmarks.quality.peers.encoded import EncodedProblem, Predictor, Users
from idum.arrays import Floats


def fit_t_learner(problem: EncodedProblem) -> Predictor:
    """Each arm's scale, noise and single length scale maximise its marginal likelihood."""
    scaler = StandardScaler()
    x = scaler.fit_transform(problem.log.x)
    kernel = ConstantKernel() * RBF(x.shape[1] ** 0.5) + WhiteKernel(0.5)
    control, treated = (
        GaussianProcessRegressor(kernel, normalize_y=True).fit(x[rows], problem.y[rows])
        for rows in (problem.t == 0, problem.t == 1)
    )

    def predict(users: Users) -> Floats:
        scaled = scaler.transform(users.x)
        return treated.predict(scaled) - control.predict(scaled)

    return predict
