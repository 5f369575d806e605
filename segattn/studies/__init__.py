"""Experiments on gates: arms beside a control, the selection of frequencies, and ablation."""
