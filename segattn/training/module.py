"""The Lightning module: one training step, one validation step, and the learning rate."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import Timer
from torch import Tensor, nn

from segattn.config.settings import DEFAULT_LOSS, Optimizer
from segattn.errors import unknown_name
from segattn.networks._interface import Network
from segattn.planning.recipe import RATES
from segattn.runtime.allocator import keep_freed_memory
from segattn.training.loss import foreground_masks, per_label, supervised_loss
from segattn.training.loss_watch import LossWatch
from segattn.training.missed_labels import MissedLabels
from segattn.training.named_loss import named_loss
from segattn.training.optimizers import make_optimizer, rate_factor
from segattn.volumes.targets import Targets


class SegmentationModule(LightningModule):
    """Trains a network under a schedule that ends with the budget, by default with Dice plus cross-entropy.

    A batch is a mapping with "image" (N, C, *S) and "label": class indices (N, 1, *S), or one mask for each logit
    (N, K, *S). An optional "valid" (N, 1, *S) says which voxels count. An optional "drawn" (N, labels) says which
    labels were drawn in each sample, and has no entry for the background. It logs `train_loss`, `learning_rate`,
    `val_loss` and `val_dice`.

    Args:
        network: Any module from images to logits. A `UNet` with `head="deep"` gets deep supervision.
        optimizer: "muon", or "sgd" as nnU-Net has it.
        learning_rate: The peak learning rate. By default it follows the optimiser.
        weight_decay: The weight decay. By default it follows the optimiser.
        channels_last: Whether a `UNet` uses the channels-last memory format. By default it follows the device.
        budget_spent: Returns the share of the budget that is spent. By default that is the share of the trainer's
            `max_steps`, `max_epochs` or `max_time`; without any, the rate is constant.
        missed_label_weight: The weight of a term that draws the network to the labels that it keeps missing.
        loss: One of `list_losses()`.
        loss_options: That loss's options.

    Raises:
        InputError: The optimiser, the loss or one of its options is unknown.
        TrainingError: During training, the loss is not finite. A GPU is asked every 50 steps, before a checkpoint is
            saved, and at the end.

    Example:
        >>> import torch
        >>> from pytorch_lightning import Trainer
        >>> images = torch.randn(4, 1, 16, 16)
        >>> samples = [{"image": image, "label": (image > 0).long()} for image in images]
        >>> module = segattn.SegmentationModule(segattn.UNet(2, 1, 2, widths=(4, 8)))
        >>> quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        >>> trainer = Trainer(max_steps=2, devices=1, logger=False, **quiet)
        >>> trainer.fit(module, torch.utils.data.DataLoader(samples, batch_size=2))
        >>> trainer.global_step
        2
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        optimizer: Optimizer = "muon",
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        channels_last: bool | None = None,
        budget_spent: Callable[[], float] | None = None,
        missed_label_weight: float = 0.0,
        loss: str = DEFAULT_LOSS,
        loss_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if optimizer not in RATES:
            raise unknown_name("optimizer", optimizer, RATES)
        self.network, self._optimizer = network, optimizer
        self._learning_rate = learning_rate or RATES[optimizer].learning_rate
        self._weight_decay = RATES[optimizer].weight_decay if weight_decay is None else weight_decay
        self._channels_last, self._budget_spent = channels_last, budget_spent
        self._loss = named_loss(loss, loss_options or {})
        self._overlaps: list[Tensor] = []
        self._loss_watch = LossWatch()
        self._missed_labels = MissedLabels(missed_label_weight, self._averaged) if missed_label_weight else None

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image)

    def setup(self, stage: str) -> None:
        # A loaded model arrives in eval mode, in which Lightning would leave it.
        if stage == "fit" and not self.network.training:
            self.network.train()
        if isinstance(self.network, Network):
            self.network._lay_out_for_training(self.trainer.strategy.root_device, self._channels_last)
        if stage == "fit":
            self._loss_watch = LossWatch()
        keep_freed_memory()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self._optimizer, self.network, self._learning_rate, self._weight_decay)

    def training_step(self, batch: Mapping[str, Tensor], batch_index: int) -> Tensor:
        progress = self._budget_spent() if self._budget_spent else self._trainer_progress()
        rate = self._learning_rate * (1.0 if progress is None else rate_factor(self._optimizer, progress))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate
        image, label, valid, drawn = _unpack(batch)
        scales = self.network.forward_deep(image) if isinstance(self.network, Network) else [self.network(image)]
        targets = _targets_of(scales[0], label)
        loss = supervised_loss(scales, label, targets, valid, self._missed_labels, drawn, self._loss)
        # The loss is averaged over the processes, so that all of them stop together if it is not finite.
        mean = self._averaged(loss)
        self._loss_watch.add(mean)
        # The host would wait for the device if Lightning copied the rate there, or read the values for a progress bar.
        values = {"train_loss": mean, "learning_rate": mean.new_full((), rate)}
        self.log_dict(values, prog_bar=self.trainer.progress_bar_callback is not None, batch_size=len(image))
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._loss_watch.check()

    def on_train_end(self) -> None:
        self._loss_watch.check()

    def validation_step(self, batch: Mapping[str, Tensor], batch_index: int) -> None:
        image, label, valid, drawn = _unpack(batch)
        logits = self(image)
        targets = _targets_of(logits, label)
        loss = self._loss(logits, label, targets, valid, drawn=drawn)
        self.log("val_loss", loss, batch_size=len(image), sync_dist=True)
        predicted = logits > 0 if targets.regions else logits.argmax(1, keepdim=True)
        masks = torch.stack([foreground_masks(predicted, targets), foreground_masks(label, targets)])
        if valid is not None:
            masks &= valid.bool()
        if drawn is not None:
            masks &= per_label(drawn, label)
        # The numerator and the denominator of each label's Dice, summed over the samples and their voxels.
        counts = torch.stack([2 * masks.all(0), masks.sum(0)])
        self._overlaps.append(counts.transpose(1, 2).flatten(2).sum(2))

    def on_validation_epoch_end(self) -> None:
        overlap, total = torch.stack(self._overlaps).sum(0)
        self._overlaps.clear()
        if total.any():
            self.log("val_dice", (overlap / total).nanmean(), prog_bar=True, sync_dist=True)

    def _averaged(self, value: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(value.detach().clone())

    def _trainer_progress(self) -> float | None:
        """The share of the trainer's steps or of its time that is spent, whichever is more. None without limits."""
        steps = self.trainer.estimated_stepping_batches
        shares = [self.global_step / steps] if 0 < steps < math.inf else []
        for timer in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(timer, Timer) and (left := timer.time_remaining()) is not None:
                elapsed = timer.time_elapsed()
                # Every process must use the same rate, or their weights drift apart.
                shares.append(self.trainer.strategy.broadcast(elapsed / (elapsed + left)))
        return max(shares, default=None)


def _targets_of(logits: Tensor, label: Tensor) -> Targets:
    """A batch may come from any loader, so its shape is all that tells regions from classes."""
    return Targets(logits.shape[1], regions=label.shape[1] == logits.shape[1])


def _unpack(batch: Mapping[str, Any]) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """The image and the label as plain tensors, even if a pipeline yields MONAI's `MetaTensor`s, and what counts."""
    image, label = batch["image"].as_subclass(Tensor), batch["label"].as_subclass(Tensor)
    return image, label, batch.get("valid"), batch.get("drawn")
