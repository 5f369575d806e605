"""The presets that `--config` takes by name. This folder is installed as `segattn.configs`."""
