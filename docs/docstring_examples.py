"""A Griffe extension that shows each docstring's `Example:` as code in the reference."""

import re

from griffe import Extension


class ExampleAsCode(Extension):
    """Griffe reads doctests only under the heading `Examples:`, and takes those under `Example:` for Markdown."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)
