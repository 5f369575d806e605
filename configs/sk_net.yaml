# A selective kernel replaces the second convolution of each encoder block. The skip connections have no gates.
gate: none
network:
  block_gate: sk
  placement: convolution
