"""Vowpal Wabbit's contextual bandit, which learns online. It is fed files, which is fastest."""

from pathlib import Path

import numpy as np
import polars as pl

from idum.arrays import Floats, Integers


class VowpalWabbit:
    """`--cb_adf`, with the user's features alone, crossed with any offer, and with each offer.

    Its memory is `power_t`: at 0.5 the learning rate falls as usual, and lower it forgets more.
    Rows are logged with probability 1, as its SquareCB does, so they are not weighted.
    """

    def __init__(self, folder: Path, learning_rate: float, power_t: float) -> None:
        self.folder = folder
        self.model = folder / "model.vw"
        self.options = ["--cb_adf", "--cb_type", "mtr", "--quadratic", "UA", "--quiet"]
        self.options += ["--learning_rate", str(learning_rate), "--power_t", str(power_t)]

    def learn(self, features: Floats, arm: Integers, bought: Integers) -> None:
        """The regression reads only the action that was taken, so no other is written."""
        actions = pl.Series([_action(each) for each in range(arm.max() + 1)]).gather(arm)
        label = pl.format("0:{}:1 {}", pl.Series(-bought), actions)
        self._run(features, label, "--final_regressor", str(self.model))

    def uplift(self, features: Floats, offers: int) -> Floats:
        actions = pl.lit("\n".join(map(_action, range(1 + offers))))
        scores = self.folder / "scores.txt"
        self._run(features, actions, "--testonly", "--rank_all", "--predictions", str(scores))
        pairs = np.array(scores.read_text().replace(":", " ").replace(",", " ").split(), float)
        action, cost = pairs.reshape(len(features), 1 + offers, 2).transpose(2, 0, 1)
        cost = np.take_along_axis(cost, action.argsort(1), 1)
        return cost[:, :1] - cost[:, 1:]

    def _run(self, features: Floats, actions: pl.Expr, *options: str) -> None:
        from vowpalwabbit import Workspace

        frame = pl.DataFrame(features.round(2))
        words = [
            pl.when(pl.col(name) != 0).then(pl.format(f"{at}:{{}}", name))
            for at, name in enumerate(frame.columns)
        ]
        user = pl.concat_str(words, separator=" ", ignore_nulls=True)
        data = self.folder / "examples.txt"
        examples = frame.select(pl.format("shared |U {}\n{}\n", user, actions))
        examples.write_csv(data, include_header=False, quote_style="never")
        resume = ["--initial_regressor", str(self.model)] if self.model.exists() else []
        arguments = [*self.options, *resume, *options, "--data", str(data)]
        Workspace(arg_list=arguments).finish()


def _action(arm: int) -> str:
    return f"|A offer arm{arm}" if arm else "|C control"
