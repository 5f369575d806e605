"""Whether torch.compile pays: the time to compile, and a forward and backward pass with and without it.

python benchmarks/compiled.py [--device cpu] [--patch 32 48 32]
"""

import argparse
import statistics
import time

import torch
from machine import describe_machine

import segattn
from segattn.runtime.allocator import keep_freed_memory
from segattn.runtime.devices import autocast, compute_dtype, memory_format, set_memory_format
from segattn.training.loss import segmentation_loss
from segattn.volumes.targets import Targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--patch", type=int, nargs="+", default=[32, 48, 32])
    options = parser.parse_args()
    device, dim = options.device, len(options.patch)
    keep_freed_memory()
    network = segattn.UNet(dim, 1, 3).to(device)
    set_memory_format(network, memory_format(device, dim))
    image = torch.randn(2, 1, *options.patch, device=device)

    def step(forward: torch.nn.Module) -> float:
        started = time.perf_counter()
        with autocast(device, compute_dtype(device, "auto")):
            loss = segmentation_loss(forward(image), image > 0, Targets(3))
        loss.backward()
        loss.item()
        return time.perf_counter() - started

    compiled = torch.compile(network)
    print(f"compiling: {step(compiled):.0f} s")
    plain, fast = map(statistics.median, zip(*((step(network), step(compiled)) for _ in range(30)), strict=True))
    print(f"a step: {1000 * plain:.0f} ms, compiled {1000 * fast:.0f} ms, {plain / fast:.2f} times the speed")
    print(describe_machine())


if __name__ == "__main__":
    main()
