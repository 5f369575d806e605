# The U-Net without gates: the control for any question about attention.
gate: none
