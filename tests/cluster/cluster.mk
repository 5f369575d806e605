.PHONY: cluster-check

# Runs the manual's scripts under torchrun and Slurm. It needs Linux, root, and Debian's slurm-wlm and iproute2.
cluster-check: install
	$(BIN)/pytest -v tests/cluster/trial_torchrun.py tests/cluster/trial_slurm.py
