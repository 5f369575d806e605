"""The review's share of the processor time of a prediction, from the model's files to the masks' files.

    python benchmarks/review_time.py MODEL SCAN...

All times are taken in one process, with torch on one thread. The first share is of the whole process, with the
libraries that it loads. The second leaves out all loading. `python benchmarks/large_case.py OUT` writes the large case.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from unittest.mock import patch

from machine import describe_machine

from segattn import predict
from segattn.errors import without_warnings
from segattn.inference.confidence import Confidence
from segattn.inference.prediction_folder import PredictionFolder
from segattn.inference.predictor import Predictor

seconds: Counter[str] = Counter()


def timed(part: str, function: Callable, sign: int = 1) -> Callable:
    def call(*arguments: object) -> object:
        started = time.thread_time()
        result = function(*arguments)
        seconds[part] += sign * (time.thread_time() - started)
        return result

    return call


def timed_watching(watching: Callable) -> Callable:
    """The time to take a plane from `watching`, less the time that the network took to give it."""

    def call(confidence: Confidence, planes: Iterator) -> Iterator:
        given = iter(lambda: timed("uncertainty", next, -1)(planes, None), None)
        watched = watching(confidence, given)
        return iter(lambda: timed("uncertainty", next)(watched, None), None)

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("scans", nargs="+")
    options = parser.parse_args()
    Confidence.watching = timed_watching(Confidence.watching)
    Confidence.expected_dice = timed("uncertainty", Confidence.expected_dice)
    Predictor._reviewed = timed("scan and labels", Predictor._reviewed)
    PredictionFolder.reviewed = timed("table", PredictionFolder.reviewed)
    # The review is charged for this library, although a model that keeps only a largest part loads it anyway.
    started = time.process_time()
    import_module("scipy.ndimage")
    loading = time.process_time() - started
    one_thread = patch("segattn.inference.predictor.allowed_cores", lambda: 1)
    with tempfile.TemporaryDirectory() as out, without_warnings(), one_thread:
        started = time.process_time()
        result = predict(options.model, options.scans, out, device="cpu", progress=False)
        whole, predicting = time.process_time(), time.process_time() - started
    review, parts = seconds.total(), ", ".join(f"{part} {spent:.3f} s" for part, spent in seconds.items())
    print(f"{len(result.written)} scans. The review: {parts}, loading {loading:.3f} s")
    print(f"{(review + loading) / whole:.1%} of the process's {whole:.1f} s")
    print(f"{review / predicting:.1%} of the {predicting:.1f} s without loading")
    print(describe_machine())


if __name__ == "__main__":
    main()
