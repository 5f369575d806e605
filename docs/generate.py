"""A MkDocs hook that adds the pages which are made from the code, and the README as the first page."""

import re
from pathlib import Path

from mkdocs.structure.files import File

import segattn
from segattn.cli.commands import app


def on_files(files, config):
    readme = Path(config.config_file_path).with_name("README.md").read_text(encoding="utf-8")
    pages = {
        # Links that leave the manual become plain text.
        "index.md": re.sub(r"\[([^]]*)]\((?!docs/)[^)]*\)", r"\1", readme).replace("](docs/", "]("),
        "commands.md": "# Commands\n\n" + app.generate_docs(heading_level=2),
        "reference.md": "# Functions and classes\n\n" + "\n\n".join(f"::: segattn.{name}" for name in segattn.__all__),
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files
