import numpy as np
import pytest

from idum import IdumError
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.scoring.scorer import Scores
from idum_training.evaluation.offer_evidence import OfferEvidence
from tests.support.manifests import sized, trusted

MANIFEST = sized(trusted(["2", "8", "20"]), {"2": 2, "8": 8, "20": 20})
EXPECTED = np.array([[0.0, 1.0, 2.0]] * 2)
LOG = DoublyRobustScores(
    arm=np.zeros(2, int),
    y=np.zeros(2),
    chance=np.ones(2),
    expected=EXPECTED,
    randomised=True,
    comparable=np.array([[True, True], [False, True]]),
)


def test_a_size_between_the_logs_is_a_draw_between_them_on_rows_that_could_get_both():
    evidence = OfferEvidence.of(MANIFEST, ["7", "10"], ["5", "10"], LOG)
    assert evidence.effects[0] == pytest.approx([1.4, 2])
    everyone = Scores(np.zeros(2), np.ones((2, 3)), np.zeros(2, bool), np.ones((2, 3), bool))
    scores = evidence.restricted(MANIFEST, everyone).for_arms(MANIFEST, ["7"])
    assert scores.supported.tolist() == [[True], [False]]


@pytest.mark.parametrize("offer", ["2", "20"])
def test_a_size_outside_the_logs_cannot_be_judged(offer):
    with pytest.raises(IdumError, match='tried only "5" and "10"'):
        OfferEvidence.of(MANIFEST, [offer], ["5", "10"], LOG)
