"""A stand-in for a CUDA device, which computes on the CPU. Tests get it as the fixture `stand_in`.

It shows where tensors lie and when the host would wait. It shows nothing of CUDA's kernels, rounding or speed.
"""
