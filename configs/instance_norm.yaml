# Instance norm, as in nnU-Net: each patch is normalised on its own.
network:
  norm: instance
