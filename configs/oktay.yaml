# The Attention U-Net of Oktay et al., arXiv:1804.03999. Each gate has two heads, as in the authors' own configuration.
# `--set network.gate_options.attention.heads=1` gives their single-head network, and `--gate none` gives their baseline.
gate: [none, attention, attention, attention]
plan:
  widths: [16, 32, 64, 128, 256]
  kernels: [3, 3, 3, 3, 3]
  strides: [2, 2, 2, 2]
network:
  gate_options:
    attention: {heads: 2, hidden_ratio: 1.0, output_transform: true, merge: true, init: he}
  norm: batch
  activation: relu
  encoder: plain
  downsampling: max_pool
  upsampling: linear
  conv_bias: true
  gating_signal: true
  head: fused
  init: he
