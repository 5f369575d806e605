"""Whether any variant of the attention gate would be a better default: one study of them over several datasets.

    python benchmarks/gate_candidates.py DATASET... --out STUDY [--arms pooled taught] [--seeds 2] [--time 90s]

Runs are scored on their validation cases, or on those of --test. The same command goes on after an interruption, and
shares the work with other jobs. The variants are plug-ins of this script, so only it can load their models.
"""

import argparse
from pathlib import Path
from unittest import mock

import torch
from machine import describe_machine
from torch import Tensor, nn

import segattn
from segattn import layers
from segattn.gates._bottleneck import bottleneck, hidden_width
from segattn.gates._broadcast import per_channel, scale
from segattn.gates._pooling import channel_means
from segattn.gates.attention import AttentionGate
from segattn.networks.sites import gate_sites
from segattn.training.loss import foreground_masks
from segattn.volumes.targets import Targets


def candidate(**options: object) -> dict:
    return {"gate": "candidate", "network": {"gate_options": {"candidate": options}}}


ARMS = {
    "attention": {"gate": "attention"},
    "pooled": candidate(pooled=True),
    "taught": candidate(teaching=0.1),
    "coarse": candidate(least_channels=32),
    "identity": {"gate": "attention", "network": {"gate_start": "identity"}},
    "doubled": candidate(gain=2.0),
    "channels": candidate(gain=2.0, by_channel=True),
    "normed": candidate(normed=True),
    "full": candidate(normed=True, full=True),
    "coarse_taught": candidate(least_channels=32, teaching=0.3, normed=True),
    "coarse_full": candidate(least_channels=32, normed=True, full=True),
}


class FullGate(AttentionGate):
    """The attention gate with a map for each channel. Smooth resizing of so many would be slow, so cells repeat."""

    def __init__(self, features: segattn.Features) -> None:
        super().__init__(features)
        self.psi = layers.conv(features.spatial_dims, self.psi.in_channels, features.channels)

    def modulate(self, x: Tensor, context: Tensor, expose: segattn.Expose) -> Tensor:
        coarse = self.theta(self._fill_one_stride(x))
        logits = self.psi(torch.relu(coarse + layers.resize(self.phi(context), coarse.shape[2:])))
        return scale(x, expose("full", "full", nn.functional.interpolate(logits.sigmoid(), x.shape[2:])))


class Candidate(segattn.Gate):
    """The attention gate, with changes that can be combined.

    Args:
        features: What the gate is built for.
        pooled: Add to the gating signal a linear function of its mean over the patch.
        teaching: The weight of a loss that raises the map on the structures and lowers it elsewhere.
        least_channels: Leave a skip alone if it is narrower than this, as the fine and costly ones are.
        gain: The map's largest value. With 2, the gate starts near the identity.
        by_channel: Also weigh each channel, by the means of the skip and of the gating signal over the patch.
        normed: Follow θ and φ with the network's norm, as MONAI's gate does.
        full: Give each channel a map of its own.
    """

    def __init__(
        self,
        features: segattn.Features,
        *,
        pooled: bool = False,
        teaching: float = 0.0,
        least_channels: int = 0,
        gain: float = 1.0,
        by_channel: bool = False,
        normed: bool = False,
        full: bool = False,
    ) -> None:
        super().__init__(features)
        width, signal = features.channels, features.context_channels
        self.teaching, self.gain = teaching, gain
        self.gate = (FullGate if full else AttentionGate)(features) if width >= least_channels else None
        if self.gate and normed:
            hidden = self.gate.theta.out_channels
            self.gate.theta = nn.Sequential(self.gate.theta, layers.norm(features.norm, features.spatial_dims, hidden))
            self.gate.phi = nn.Sequential(self.gate.phi, layers.norm(features.norm, features.spatial_dims, hidden))
        self.pooled = nn.Linear(signal, signal, bias=False) if self.gate and pooled else None
        self.mlp = None
        if self.gate and by_channel:
            self.mlp = bottleneck(width, hidden_width(width, 16, 8))
            self.mlp[0] = nn.Linear(width + signal, self.mlp[0].out_features)

    def modulate(self, x: Tensor, context: Tensor, expose: segattn.Expose) -> Tensor:
        if self.gate is None:
            return x
        if self.pooled:
            context = context + per_channel(self.pooled(channel_means(context)), context)
        gated = self.gate.modulate(x, context, lambda *map_: self.gain * expose(*map_))
        if self.mlp is None:
            return gated
        means = torch.cat([channel_means(x), channel_means(context)], 1)
        return scale(gated, 2 * expose("channel", "channel", per_channel(self.mlp(means).sigmoid(), x)))


def map_loss(alpha: Tensor, structures: Tensor) -> Tensor:
    """Cross-entropy in which the structures count as much as the background. A cell that touches one is inside."""
    pool = nn.functional.adaptive_max_pool2d if alpha.ndim == 4 else nn.functional.adaptive_max_pool3d
    inside = pool(structures, alpha.shape[2:])
    alpha = alpha.clamp(1e-6, 1 - 1e-6)
    sides = [(inside, alpha), (1 - inside, 1 - alpha)]
    return sum(-(where * chance.log()).sum() / where.sum().clamp(min=1) for where, chance in sides) / 2


class TeachingModule(segattn.SegmentationModule):
    """Adds the loss on the maps of the candidates that ask for it."""

    def training_step(self, batch: dict[str, Tensor], batch_index: int) -> Tensor:
        taught = [site for site in gate_sites(self.network) if getattr(site.gate, "teaching", 0) and site.gate.gate]
        if not taught:
            return super().training_step(batch, batch_index)
        with segattn.capture_attention(self.network) as maps:
            loss = super().training_step(batch, batch_index)
        label, outputs = batch["label"], self.network.out_channels
        structures = foreground_masks(label, Targets(outputs, label.shape[1] == outputs)).any(1, keepdim=True).float()
        terms = [site.gate.teaching * map_loss(maps[site.name]["spatial"].values, structures) for site in taught]
        return loss + sum(terms) / len(terms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--time", default="90s")
    parser.add_argument("--test", nargs="+", type=Path, help="the test cases of each dataset")
    options = parser.parse_args()
    segattn.register_gate("candidate", Candidate)
    arms = {name: ARMS[name] for name in options.arms}
    design = {key: getattr(options, key) for key in ("seeds", "seed", "time", "test")}
    with mock.patch("segattn.training.fitting.SegmentationModule", TeachingModule):
        segattn.compare(options.datasets, options.out, arms=arms, **design)
    print((options.out / "table.md").read_text(encoding="utf-8"))
    print(describe_machine())


if __name__ == "__main__":
    main()
