# Instance norm: each patch is normalised by itself, as in nnU-Net.
network:
  norm: instance
