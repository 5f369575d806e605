"""Medical image segmentation with Attention U-Nets and pluggable gates.

`__init__.pyi` lists the public names; everything else is internal. Each is imported on first use, so that
`import segattn` costs nothing and prediction never pays for Lightning.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
