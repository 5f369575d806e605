# A residual encoder with squeeze-and-excitation in each block, and no gates on the skip connections.
gate: none
network:
  encoder: residual
  block_gate: se
