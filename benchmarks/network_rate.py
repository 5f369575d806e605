"""How near each engine comes to the processor's limit, on one window of the large case.

    python benchmarks/network_rate.py [--rounds N]

The limit is the rate of a large matrix product in the same precision, by torch or by NumPy, whichever is faster.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from large_case import large_model
from machine import describe_machine
from torch.utils.flop_counter import FlopCounterMode

from segattn.inference.engines import ENGINES, Pass
from segattn.inference.folding import folded
from segattn.runtime.allocator import keeping_large_blocks
from segattn.runtime.devices import compute_dtype

SIDE = 4096


def gflops(work: int, function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return work / (time.perf_counter() - started) / 1e9


@torch.no_grad()
@keeping_large_blocks()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, dtype = parser.parse_args().rounds, compute_dtype(torch.device("cpu"), "auto")
    window, matrix = torch.randn(1, 1, 96, 96, 96), torch.randn(SIDE, SIDE, dtype=dtype)
    jobs = {"torch product": (2 * SIDE**3, lambda: matrix @ matrix)}
    if dtype == torch.float32:
        jobs["NumPy product"] = (2 * SIDE**3, lambda: matrix.numpy() @ matrix.numpy())
    for norm in ("batch", "instance"):
        module = Pass(folded(large_model(norm=norm).network), attention=False).eval()
        with FlopCounterMode(display=False) as counter:
            module(window)
        for name, engine in ENGINES.items():
            jobs[f"{name}, {norm} norm"] = (counter.get_total_flops(), partial(engine(module, dtype), window))
    _, *runs = [[gflops(*job) for job in jobs.values()] for _ in range(1 + rounds)]
    rates = dict(zip(jobs, map(median, zip(*runs, strict=True)), strict=True))
    limit = max(rate for name, rate in rates.items() if name.endswith("product"))
    for name, rate in rates.items():
        print(f"{name:24} {rate:5.0f} GFLOP/s {rate / limit:5.0%}")
    print(describe_machine())


if __name__ == "__main__":
    main()
