# A selective kernel in place of each encoder block's second convolution, and no gates on the skips.
gate: none
network:
  block_gate: sk
  placement: convolution
