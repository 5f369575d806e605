"""The promise tests stay as they were released, so that no change to the code can bend them.

Four internal modules that they import have other names today.
"""

import sys
from importlib import import_module

MOVED = {
    "segattn.config_files": "segattn.config.files",
    "segattn.model_folder": "segattn.inference.model_folder",
    "segattn.workflows.run_folder": "segattn.runs.folder",
    "segattn.workflows.study_folder": "segattn.studies.folder",
}
sys.modules.update({released: import_module(today) for released, today in MOVED.items()})
