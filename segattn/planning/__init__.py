"""From a dataset's fingerprint and a budget to a plan and a recipe. These are pure functions, without torch.

`planner.make_plan` applies the rules in order. Each rule is one function, with its constants at the top of its file:

- `dimension`: 2D or 3D, and the slice axis.
- `spacing`: the spacing that scans are resampled to.
- `capacity`: the voxels that one training step can afford.
- `patch`: the patch size and the batch size.
- `topology`: the strides, kernels and widths of the network.
- `mirroring`: the axes that augmentation may mirror.
- `intensity`: the normalisation of each channel.
- `recipe`: the optimizer's rates and the strength of augmentation, which are chosen after the plan.

`fingerprint` measures all that the rules know of a dataset, and `table` shows a plan to people.
"""
