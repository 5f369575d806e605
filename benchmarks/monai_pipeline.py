"""MONAI's stock inference around the network of a segattn CT model.

    python benchmarks/monai_pipeline.py MODEL SCAN OUT DEVICE OVERLAP

It inverts the labels, by nearest neighbour, which is MONAI's cheapest way. Inverting the scores, as segattn does, would
hold them all at full size in float64: 15 GiB for the large case, before the working copies.
"""

import sys

import torch
from monai import transforms
from monai.inferers import sliding_window_inference

import segattn
from segattn.runtime.devices import set_memory_format


def main(folder: str, scan: str, out: str, device: str, overlap: str) -> None:
    model = segattn.load_model(folder, device=device)
    set_memory_format(model.network, torch.contiguous_format)
    plan, window = model.plan, model.plan.normalization[0]
    low, high = ((value - window.mean) / window.std for value in (window.low, window.high))
    prepare = transforms.Compose(
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.Orientationd("image", "RAS"),
            transforms.Spacingd("image", plan.spacing_mm),
            transforms.ScaleIntensityRanged("image", window.low, window.high, low, high, clip=True),
        ]
    )
    case = prepare({"image": scan})
    with torch.no_grad():
        image = case["image"][None].to(device)
        scores = sliding_window_inference(image, plan.patch_voxels, 1, model.network, float(overlap), "gaussian")
    case["labels"] = transforms.AsDiscrete(argmax=True)(scores[0])
    del scores
    case = transforms.Invertd("labels", prepare, "image")(case)
    transforms.SaveImaged("labels", output_dir=out, output_dtype="uint8", resample=False)(case)


if __name__ == "__main__":
    main(*sys.argv[1:])
