import subprocess
import sys


def test_evaluate_does_not_import_torch():
    script = "import sys; from idum_training import evaluate; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
