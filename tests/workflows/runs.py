"""Tiny runs, and what tests ask of them."""

import csv
import json

import segattn

TINY = {"plan.widths": [4, 8], "plan.patch_voxels": [16, 16, 8], "plan.batch_size": 2}
# Every call pauses after its first step.
ONE_STEP = "0.001s"


def train(dataset, out, *, steps=6, overrides=None, **options):
    return segattn.train(dataset, out, steps=steps, overrides=TINY | (overrides or {}), device="cpu", **options)


def command(dataset, out, *options, steps=6, overrides=None):
    """The same as arguments of the command line."""
    settings = [part for key, value in (TINY | (overrides or {})).items() for part in ("--set", f"{key}={value}")]
    return ["train", dataset, "--out", out, "--steps", steps, "--device", "cpu", *settings, *options]


def weights(run):
    return [file.read_bytes() for file in sorted(run.glob("model/weights*.safetensors"))] or None


def curves(run, column):
    return [row[column] for row in csv.DictReader((run / "metrics.csv").read_text().splitlines())]


def record(run, name):
    return json.loads((run / name).read_text())
