import pytest
import torch
from monai.data import DataLoader, Dataset
from monai.networks.nets import BasicUNet
from monai.transforms import EnsureChannelFirstd
from pytorch_lightning import Callback, Trainer

import segattn
from tests.builders import blob_case, blob_dataset, dice

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore::segattn.InputWarning")
SMALL = {"plan": {"widths": [8, 16]}, "device": "cpu"}


class Record(Callback):
    def __init__(self):
        self.rates, self.images = [], []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])
        self.images.append(batch["image"])


def trainer_for(record, **options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", callbacks=[record], **quiet, **options)


def test_both_modules_train_under_a_users_trainer_into_a_model(tmp_path):
    torch.manual_seed(0)
    data = segattn.SegmentationDataModule(blob_dataset(tmp_path / "data"), config=SMALL)
    module, record = segattn.SegmentationModule(data.build_network(), learning_rate=0.02), Record()
    trainer = trainer_for(record, max_epochs=2, limit_train_batches=20, gradient_clip_val=5)
    trainer.fit(module, data)
    assert trainer.callback_metrics["val_dice"] > 0.8
    assert (max(record.rates), record.rates[-1]) == pytest.approx((0.02, 0.02 / 40 / 0.7))
    assert not torch.equal(record.images[0], record.images[20])

    data.to_model(module.network).save(tmp_path / "model")
    image, mask = blob_case(99)
    result = segattn.load_model(tmp_path / "model").predict(segattn.Volume(image, torch.eye(4)))
    assert dice(result.labels.array[0] == 1, mask == 1) > 0.8
    with pytest.raises(segattn.InputError, match="build_network"):
        data.to_model(segattn.UNet(3, 1, 2, widths=(8, 16), gate="se"))


def test_a_network_that_differs_only_in_its_wiring_is_not_saved_as_another(tmp_path):
    config = SMALL | {"network": {"encoder": "residual", "block_gate": "se"}}
    data = segattn.SegmentationDataModule(blob_dataset(tmp_path / "data", 2), config=config)
    variant = data.build_network().variant.model_dump() | {"placement": "post"}
    with pytest.raises(segattn.InputError, match="build_network"):
        data.to_model(segattn.UNet(3, 1, 2, widths=(8, 16), **variant))


def test_the_module_takes_any_network_and_a_monai_loader():
    cases = [dict(zip(("image", "label"), blob_case(seed, (32, 32)), strict=True)) for seed in range(4)]
    loader = DataLoader(Dataset(cases, EnsureChannelFirstd(("image", "label"), channel_dim="no_channel")), batch_size=2)
    network = BasicUNet(2, 1, 2, features=(4,) * 6)
    before = network.final_conv.weight.clone()
    trainer = trainer_for(Record(), max_steps=3, max_time="00:01:00:00")
    trainer.fit(segattn.SegmentationModule(network), loader, loader)
    assert trainer.callback_metrics["val_loss"].isfinite()
    assert not torch.equal(before, network.final_conv.weight)


def test_the_data_module_s_datasets_serve_any_loader(tmp_path):
    loader = segattn.SegmentationDataModule(blob_dataset(tmp_path, 2), config=SMALL).train_dataloader()
    assert len(loader.dataset) == len(loader) * loader.batch_size
    own = next(iter(torch.utils.data.DataLoader(loader.dataset, loader.batch_size)))
    assert torch.equal(own["image"], next(iter(loader))["image"])
