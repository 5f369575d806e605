"""The command line, with each process noting its samples and its last weights in $NOTES.

$STORE names a file store to meet at. $FAULT, as in "1 5 15", has a rank send itself a signal in a step;
signal 0 stands for running out of memory. $LONG_STEP, as in "0 20", has that step of a rank last half an hour.
With $SLOW_CACHE, rank 1 is late with its cache, and no rank may begin to train before it is done.
"""

import gc
import hashlib
import os
import sys
import time
from pathlib import Path

import segattn
from segattn.cli import main
from segattn.runs.dataset import CheckedDataset

# Importing torch and MONAI makes no garbage, and looking for it would take a fifth of the time.
gc.disable()
SegmentationModule = segattn.SegmentationModule
gc.freeze()
gc.enable()

original = SegmentationModule.training_step
clock = time.monotonic


def note(module, kind, tensors):
    with Path(os.environ["NOTES"], f"{kind}-{module.global_rank}").open("a") as file:
        file.writelines(hashlib.sha256(tensor.detach().numpy().tobytes()).hexdigest() + "\n" for tensor in tensors)


def training_step(module, batch, index):
    note(module, "samples", batch["image"])
    rank, step, number = map(int, os.environ.get("FAULT", "-1 0 0").split())
    if (module.global_rank, module.global_step) == (rank, step):
        if not number:
            import torch

            raise torch.OutOfMemoryError("CUDA out of memory.")
        os.kill(os.getpid(), number)
    if os.environ.get("LONG_STEP") == f"{module.global_rank} {module.global_step}":
        time.monotonic = lambda: clock() + 1800
    return original(module, batch, index)


def delay_the_cache(done):
    from segattn.runs import fold

    cached, fit = CheckedDataset.cached, fold.fit

    def late_cached(*arguments):
        yield from cached(*arguments)
        if os.environ["RANK"] == "1":
            time.sleep(2)
            done.touch()

    def checked_fit(*arguments):
        assert done.exists(), "Training began before every cache was filled."
        return fit(*arguments)

    CheckedDataset.cached, fold.fit = late_cached, checked_fit


if __name__ == "__main__":
    SegmentationModule.training_step = training_step
    SegmentationModule.on_train_end = lambda module: note(module, "weights", module.parameters())
    if "SLOW_CACHE" in os.environ:
        delay_the_cache(Path(os.environ["NOTES"], "cached"))
    if store := os.environ.get("STORE"):
        from torch.distributed import init_process_group

        init_process_group("gloo", Path(store).as_uri(), rank=int(os.environ["RANK"]), world_size=2)
    sys.exit(main())
