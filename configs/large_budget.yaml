# A residual U-Net with a training recipe modelled on nnU-Net's. It is meant for many hours on a GPU, and is used only
# if you ask for it. The network is neither nnU-Net's plain U-Net nor its ResEnc one: it has one residual block on each
# encoder level, and gates on its skip connections. docs/networks.md lists the differences.
network:
  norm: instance
  activation: leaky_relu
  encoder: residual
  head: deep
training:
  optimizer: sgd
  foreground_fraction: 0.33
  augmentation: 2
