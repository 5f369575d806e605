# nnU-Net's network and recipe. The planner turns to it by itself where the budget is worth hours on a GPU.
network:
  norm: instance
  activation: leaky_relu
  encoder: residual
  head: deep
training:
  optimizer: sgd
  foreground_fraction: 0.33
  augmentation: 2
