"""Standard output holds results alone, whatever the libraries have to say."""

import json
import os
import subprocess
import sys

NOISY_COMMAND = """
import atexit, ctypes, os, threading
from idum_cli import main, options, output

@main.app.command()
def noisy(json: options.Json = False):
    print("from Python")
    thread = threading.Thread(target=os.write, args=(1, b"from a thread\\n"))
    thread.start()
    thread.join()
    output.print_json({"rows": 1})
    ctypes.CDLL(None).printf(b"from a buffer of C's\\n")
    atexit.register(os.write, 1, b"at exit\\n")

main.main()
"""
TREES_ON_NEW_THREADS = """
import numpy as np
from idum_training.nuisance import trees

grow = trees._boost
# As on busy cores: the threads that grow the trees are not those that started them.
def on_other_threads(boosters, rounds, pool):
    with type(pool)(1, initializer=trees._silence_thread) as others:
        return grow(boosters, rounds, others)

trees._boost = on_other_threads
rng = np.random.default_rng(0)
trees.cross_fit(rng.random((60, 2), "f4"), rng.random(60), np.arange(60) % 2, num_leaves=64)
"""


def run(script, *arguments):
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment)


def test_with_json_all_else_goes_to_standard_error():
    done = run(NOISY_COMMAND, "noisy", "--json")
    assert json.loads(done.stdout) == {"rows": 1}
    assert len(done.stderr.splitlines()) == 4


def test_lightgbm_is_silent_on_every_thread():
    assert run(TREES_ON_NEW_THREADS).stdout == ""


def test_text_that_the_locale_cannot_write_is_still_printed():
    script = NOISY_COMMAND.replace('{"rows": 1})', r'{"land": "\xd6"}); output.say("\xd6")')
    done = subprocess.run(
        [sys.executable, "-c", script, "noisy", "--json"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout) == {"land": "Ö"}
    assert rb"\xd6" in done.stderr
