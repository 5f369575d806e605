# The U-Net without gates. Use it as the control when you test whether a gate helps.
gate: none
