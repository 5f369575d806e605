# Residual blocks with squeeze-and-excitation in the standard placement, and no gates on the skips.
gate: none
network:
  encoder: residual
  block_gate: se
