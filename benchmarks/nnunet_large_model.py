"""An nnU-Net folder that is sized like the model of large_case.py. Run it with the Python that has nnunetv2.

    python benchmarks/nnunet_large_model.py OUT

It is nnU-Net's plain U-Net for 25 classes, with widths 16 to 128 and 96³ windows at 1.5 mm. Its weights are random,
and scaled so that all classes occur, scattered.
"""

import json
import sys
from pathlib import Path

from nnunet_narrow import MODEL, NAME

CLASSES = 25
ARCHITECTURE = {
    "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "arch_kwargs": {
        "n_stages": 4,
        "features_per_stage": [16, 32, 64, 128],
        "conv_op": "torch.nn.Conv3d",
        "kernel_sizes": [[3] * 3] * 4,
        "strides": [[1] * 3] + [[2] * 3] * 3,
        "n_conv_per_stage": [2] * 4,
        "n_conv_per_stage_decoder": [2] * 3,
        "conv_bias": True,
        "norm_op": "torch.nn.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    },
    "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
}
CONFIGURATION = {
    "preprocessor_name": "DefaultPreprocessor",
    "batch_size": 2,
    "patch_size": [96] * 3,
    "spacing": [1.5] * 3,
    "normalization_schemes": ["CTNormalization"],
    "use_mask_for_norm": [False],
    "architecture": ARCHITECTURE,
}
for part, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
    arguments = {"is_seg": part == "seg", "order": order, "order_z": 0, "force_separate_z": None}
    CONFIGURATION[f"resampling_fn_{part}"] = "resample_data_or_seg_to_shape"
    CONFIGURATION[f"resampling_fn_{part}_kwargs"] = arguments
PLANS = {
    "dataset_name": "Dataset001_Benchmark",
    "plans_name": "nnUNetPlans",
    "original_median_spacing_after_transp": [1.5, 0.8, 0.8],
    "image_reader_writer": "SimpleITKIO",
    "transpose_forward": [0, 1, 2],
    "transpose_backward": [0, 1, 2],
    "configurations": {NAME: CONFIGURATION},
    "label_manager": "LabelManager",
    "foreground_intensity_properties_per_channel": {
        "0": {"percentile_00_5": -200, "percentile_99_5": 300, "mean": 40, "std": 80}
    },
}
DATASET = {
    "channel_names": {"0": "CT"},
    "labels": {"background": 0} | {f"organ{value}": value for value in range(1, CLASSES)},
    "file_ending": ".nii.gz",
}


def main(folder: Path) -> None:
    import torch
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    torch.manual_seed(0)
    network = get_network_from_plans(*ARCHITECTURE.values(), 1, CLASSES, deep_supervision=False).requires_grad_(False)
    spread, mean = torch.std_mean(network(0.1 * torch.randn(1, 1, 64, 64, 64)), dim=(0, 2, 3, 4))
    head = network.decoder.seg_layers[-1]
    head.weight.mul_((4 / spread).view(-1, 1, 1, 1, 1))
    head.bias.sub_(mean).mul_(4 / spread)
    (folder / "fold_0").mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(PLANS))
    (folder / "dataset.json").write_text(json.dumps(DATASET))
    facts = {"trainer_name": "nnUNetTrainer", "init_args": {"configuration": NAME}}
    torch.save({"network_weights": network.state_dict(), **facts}, folder / "fold_0/checkpoint_final.pth")


if __name__ == "__main__":
    main(Path(sys.argv[1], MODEL))
