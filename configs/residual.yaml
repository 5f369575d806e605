# An encoder of residual blocks.
network:
  encoder: residual
