"""The settings that a user asks for, and the plan that a model follows. `files` reads presets and YAML."""

from segattn.config.plan import Plan
from segattn.config.settings import Settings
