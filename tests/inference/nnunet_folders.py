"""Small folders with the files, keys and weight names that nnU-Net v2 writes. The weights are random."""

import json

import numpy as np
import torch

LABELS = {"background": 0, "right": 2, "left": 1}
WIDTHS = [4, 6, 6]
# No two axes are alike, so that none can stand in for another.
KERNELS, STRIDES = [[1, 3, 3], [3, 3, 3], [3, 5, 3]], [[1, 1, 1], [1, 2, 2], [2, 2, 1]]
PATCH, SPACING = [6, 12, 10], [2.0, 1.1, 1.0]


def write_folder(
    folder,
    *,
    dim=3,
    residual=False,
    batch_norm=False,
    old_format=False,
    folds=(0,),
    schemes=("ZScoreNormalization",),
    masked=False,
    plans=None,
    configuration=None,
    dataset=None,
):
    """The last three arguments replace keys of the plans, of the configuration in use, and of dataset.json."""
    kernels, strides = ([sizes[-dim:] for sizes in levels] for levels in (KERNELS, STRIDES))
    depths, decoder_depths = ([1, 2, 1], [1, 1]) if residual else ([2, 4, 2], [3, 2])
    name = "ResidualEncoderUNet" if residual else "PlainConvUNet"
    arguments = {
        "n_stages": 3,
        "features_per_stage": WIDTHS,
        "conv_op": f"torch.nn.modules.conv.Conv{dim}d",
        "kernel_sizes": kernels,
        "strides": strides,
        "n_blocks_per_stage" if residual else "n_conv_per_stage": depths,
        "n_conv_per_stage_decoder": decoder_depths,
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{dim}d",
        "norm_op_kwargs": {"eps": 1e-05, "affine": True},
        "dropout_op": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    path = f"dynamic_network_architectures.architectures.unet.{name}"
    network = {"architecture": {"network_class_name": path, "arch_kwargs": arguments}}
    if old_format:
        network = {
            "UNet_class_name": name,
            "UNet_base_num_features": WIDTHS[0],
            "unet_max_num_features": WIDTHS[-1],
            "n_conv_per_stage_encoder": depths,
            "n_conv_per_stage_decoder": decoder_depths,
            "conv_kernel_sizes": kernels,
            "pool_op_kernel_sizes": strides,
        }
    parent = network | {
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": 2,
        "patch_size": [64] * dim,
        "spacing": SPACING[-dim:],
        "normalization_schemes": list(schemes),
        "use_mask_for_norm": [masked] * len(schemes),
        "resampling_fn_data": "resample_data_or_seg_to_shape",
        "resampling_fn_data_kwargs": {"is_seg": False, "order": 3, "order_z": 0, "force_separate_z": None},
        "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
        "resampling_fn_probabilities_kwargs": {"is_seg": False, "order": 1, "order_z": 0, "force_separate_z": None},
    }
    child = {"inherits_from": "parent", "patch_size": PATCH[-dim:]} | (configuration or {})
    statistics = {"mean": 480.0, "std": 70.0, "percentile_00_5": 380.0, "percentile_99_5": 610.0}
    plans = {
        "dataset_name": "Dataset007_Secret",
        "original_median_spacing_after_transp": SPACING,
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": [0, 1, 2],
        "configurations": {"parent": parent, "child": child},
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {str(index): statistics for index in range(len(schemes))},
    } | (plans or {})
    dataset = {
        "channel_names": {str(index): f"channel{index}" for index in range(len(schemes))},
        "labels": LABELS,
        "file_ending": ".nii.gz",
        "training": [{"image": "/home/secret/imagesTr/secret_001.nii.gz"}],
    } | (dataset or {})
    folder.mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    outputs = len(dataset.get("regions_class_order") or dataset["labels"].keys() - {"ignore"})
    for seed, fold in enumerate(folds):
        weights = _Weights(seed, dim, batch_norm)
        weights.encoder(len(schemes), kernels, strides, depths, residual)
        weights.decoder(outputs, kernels, strides, decoder_depths)
        checkpoint = {
            "network_weights": weights.with_repeats(),
            "logging": {"train_losses": [np.float32(0.5)], "dice_per_class_or_region": [np.zeros(2)]},
            "_best_ema": np.float64(0.25),
            "init_args": {
                "plans": plans,
                "configuration": "child",
                "fold": fold,
                "dataset_json": dataset,
                "device": torch.device("cuda"),
            },
            "trainer_name": "nnUNetTrainerBN" if batch_norm else "nnUNetTrainer",
            "inference_allowed_mirroring_axes": (0, 1)[: dim - 1],
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    return folder


class _Weights(dict):
    def __init__(self, seed, dim, batch_norm):
        self.generator, self.dim, self.batch_norm = torch.Generator().manual_seed(seed), dim, batch_norm

    def encoder(self, channels, kernels, strides, depths, residual):
        if residual:
            self.unit("encoder.stem.convs.0", channels, WIDTHS[0], kernels[0])
            channels = WIDTHS[0]
        for level, width in enumerate(WIDTHS):
            for index in range(depths[level]):
                if residual:
                    block = f"encoder.stages.{level}.blocks.{index}"
                    self.unit(f"{block}.conv1", channels, width, kernels[level])
                    self.unit(f"{block}.conv2", width, width, kernels[level])
                    if channels != width:
                        self.unit(f"{block}.skip.1", channels, width, [1] * self.dim)
                        del self[f"{block}.skip.1.conv.bias"]
                else:
                    self.unit(f"encoder.stages.{level}.0.convs.{index}", channels, width, kernels[level])
                channels = width

    def decoder(self, outputs, kernels, strides, depths):
        for stage, level in enumerate((1, 0)):
            width = WIDTHS[level]
            self.layer(f"decoder.transpconvs.{stage}", [WIDTHS[level + 1], width, *strides[level + 1]], width)
            for index in range(depths[stage]):
                self.unit(f"decoder.stages.{stage}.convs.{index}", width if index else 2 * width, width, kernels[level])
            self.layer(f"decoder.seg_layers.{stage}", [outputs, width, *[1] * self.dim], outputs)
            # Or the features' means would let one label win everywhere.
            head = self[f"decoder.seg_layers.{stage}.weight"]
            head -= head.mean(1, keepdim=True)

    def unit(self, name, channels, width, kernel):
        self.layer(f"{name}.conv", [width, channels, *kernel], width)
        self[f"{name}.norm.weight"], self[f"{name}.norm.bias"] = 1 + self.noise(width), self.noise(width)
        if self.batch_norm:
            self[f"{name}.norm.running_mean"] = self.noise(width)
            self[f"{name}.norm.running_var"] = 1 + self.noise(width)
            self[f"{name}.norm.num_batches_tracked"] = torch.tensor(9)

    def layer(self, name, shape, width):
        self[f"{name}.weight"] = torch.randn(shape, generator=self.generator) * (2 / np.prod(shape[1:])) ** 0.5
        self[f"{name}.bias"] = self.noise(width)

    def noise(self, width):
        return 0.1 * torch.randn(width, generator=self.generator)

    def with_repeats(self):
        """A unit lists its layers again as `all_modules`, and the decoder holds the encoder."""
        again = {
            name.replace(".conv.", ".all_modules.0.").replace(".norm.", ".all_modules.1."): weight
            for name, weight in self.items()
        }
        weights = {**self, **again}
        return weights | {f"decoder.{name}": weight for name, weight in weights.items() if name.startswith("encoder")}
