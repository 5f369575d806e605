"""What each gate adds to the time of a 3D U-Net on the CPU, and our attention gate against MONAI's.

    python benchmarks/gates.py [--gates se cbam] [--rounds 50] [--precision fp32]

The contenders take turns within one process, so that a busy spell of the machine slows them all alike.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from machine import describe_machine
from torch import Tensor, nn

import segattn

BATCH, PATCH, WIDTHS, CLASSES = 2, (32, 48, 32), (16, 32, 64, 128), 3
WARM_UP_ROUNDS = 3
TARGETS = {"se": 10, "eca": 10, "fca": 10, "attention": 20, "coord": 20, "cbam": 40, "bam": 40, "scse": 40}

Job = Callable[[], None]


def volume(channels: int, size: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(BATCH, channels, *size, dtype=dtype).contiguous(memory_format=torch.channels_last_3d)


def median_ms(jobs: dict[str, Job], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(WARM_UP_ROUNDS + rounds):
        # A job inherits the caches and the heap of the one before, so no order may be the fixed one.
        for name in random.sample(list(jobs), len(jobs)):
            start = time.perf_counter()
            jobs[name]()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[WARM_UP_ROUNDS:]) for name, values in times.items()}


def training_step(network: nn.Module, bf16: bool) -> Job:
    images, labels = volume(1, PATCH), torch.randint(CLASSES, (BATCH, *PATCH))
    optimizer = torch.optim.AdamW(network.train().parameters(), fused=True)

    def step() -> None:
        with torch.autocast("cpu", enabled=bf16):
            logits = network(images)
        F.cross_entropy(logits.float(), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def inference(module: nn.Module, inputs: list[Tensor], bf16: bool) -> Job:
    module.eval()

    def infer() -> None:
        with torch.inference_mode(), torch.autocast("cpu", enabled=bf16):
            module(*inputs)

    return infer


def forward_and_backward(gate: nn.Module, inputs: list[Tensor], bf16: bool) -> Job:
    leaves = [x.detach().requires_grad_() for x in inputs]
    gradient = volume(WIDTHS[0], PATCH, inputs[0].dtype)

    def step() -> None:
        with torch.autocast("cpu", enabled=bf16):
            gated = gate(*leaves)
        torch.autograd.grad(gated, [*leaves, *gate.parameters()], gradient)

    return step


def channels_last(module: nn.Module) -> nn.Module:
    return module.to(memory_format=torch.channels_last_3d)


def compare_gates(gates: list[str], options: dict[str, dict], rounds: int, bf16: bool) -> None:
    networks = {
        gate: channels_last(segattn.UNet(3, 1, CLASSES, widths=WIDTHS, gate=gate, gate_options=options))
        for gate in dict.fromkeys(["none", *gates])
    }
    sizes = {gate: sum(p.numel() for p in network.parameters()) for gate, network in networks.items()}
    train = median_ms({gate: training_step(network, bf16) for gate, network in networks.items()}, rounds)
    images = [volume(1, PATCH)]
    infer = median_ms({gate: inference(network, images, bf16) for gate, network in networks.items()}, rounds)
    print("| Gate | Parameters | Training step | Inference | Target |\n| --- | ---: | ---: | ---: | ---: |")
    print(f"| `none` | {sizes['none']:,} | {train['none']:.1f} ms | {infer['none']:.1f} ms | |")
    for gate in list(networks)[1:]:
        extra = " | ".join(f"{times[gate] / times['none'] - 1:+.0%}" for times in (train, infer))
        target = f"+{TARGETS[gate]}% " if gate in TARGETS else ""
        print(f"| `{gate}` | +{sizes[gate] - sizes['none']:,} | {extra} | {target}|")


def compare_with_monai(rounds: int, bf16: bool) -> None:
    """Time both gates on the finest skip. MONAI's gets its context upsampled, and is not charged for that."""
    from monai.networks.nets.attentionunet import AttentionBlock

    fine, coarse = WIDTHS[:2]
    dtype = torch.bfloat16 if bf16 else torch.float32
    skip = volume(fine, PATCH, dtype)
    ours = segattn.create_gate("attention", spatial_dims=3, channels=fine, context_channels=coarse)
    theirs = AttentionBlock(spatial_dims=3, f_int=fine // 2, f_g=fine, f_l=fine)
    contenders = {
        "ours": (channels_last(ours), [skip, volume(coarse, tuple(side // 2 for side in PATCH), dtype)]),
        "MONAI": (channels_last(theirs), [volume(fine, PATCH, dtype), skip]),
    }
    print("| On the finest skip | `attention` | MONAI's gate | Speed-up |\n| --- | ---: | ---: | ---: |")
    for title, job in (("Forward and backward", forward_and_backward), ("Inference", inference)):
        ms = median_ms({name: job(gate, inputs, bf16) for name, (gate, inputs) in contenders.items()}, rounds)
        print(f"| {title} | {ms['ours']:.1f} ms | {ms['MONAI']:.1f} ms | {ms['MONAI'] / ms['ours']:.1f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gates", nargs="+", default=segattn.list_gates(), metavar="GATE")
    parser.add_argument("--options", type=json.loads, default={}, help='such as {"se": {"reduction": 4}}')
    parser.add_argument("--rounds", type=int, default=50, help="timed runs of each contender")
    parser.add_argument("--precision", choices=["auto", "fp32"], default="auto", help="auto: bf16 if native")
    args = parser.parse_args()
    bf16 = args.precision == "auto" and torch.cpu._is_avx512_bf16_supported()
    print(f"{describe_machine()}; {'bf16' if bf16 else 'fp32'}, medians of {args.rounds} runs\n")
    compare_gates(args.gates, args.options, args.rounds, bf16)
    if "attention" in args.gates:
        print()
        compare_with_monai(args.rounds, bf16)


if __name__ == "__main__":
    main()
