gate: attention+se
dim: 3
time: null
steps: 40
seed: 0
device: cpu
devices: 1
nodes: 1
init: null
folds: null
fold: null
splits: null
validation_fraction: 0.15
split_seed: 0
labels:
  background: [0]
  '1': [1]
structures: null
missing_masks: auto
overlaps: smaller
mask_threshold: null
grid_mismatch: refuse
spacing_mm: null
spacing_from: auto
group_by_name: true
suv: true
tolerance_mm: 2.0
image_patterns: []
label_pattern: null
colours: {}
codes: {}
plan:
  spacing_mm: [3.0, 3.0, 4.0]
  slice_axis: null
  patch_voxels: [16, 16, 8]
  batch_size: 2
  widths: [4, 8]
  kernels:
  - [3, 3, 3]
  - [3, 3, 3]
  strides:
  - [2, 2, 2]
  mirror_axes: [0, 1, 2]
  normalization:
  - {kind: zscore}
network:
  architecture: unet
  options: {}
  gate_options:
    attention: {heads: 1, hidden_ratio: 0.5, output_transform: false, merge: false,
      init: default}
    se: {reduction: 16, min_hidden: 8, bias: true}
  gate_start: full
  norm: batch
  activation: relu
  encoder: plain
  encoder_blocks: 1
  decoder_convolutions: 2
  block_gate: none
  placement: standard
  head: deep
  downsampling: strided
  reversed_axes: []
  upsampling: transposed
  conv_bias: false
  gating_signal: false
  init: default
training:
  optimizer: muon
  learning_rate: 0.02
  weight_decay: 0.05
  loss: dice_ce
  loss_options: {}
  foreground_fraction: 0.5
  missed_label_weight: 0.2
  augmentation: 0.5
  transforms: []
  transform_options: {}
  postprocessing: auto
  windows: auto
  precision: fp32
  channels_last: null
  workers: null
  checkpoint_every: 3m
