# A U-Net whose encoder is made of residual blocks.
network:
  encoder: residual
