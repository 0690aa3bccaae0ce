"""Match features between untargeted LC-MS studies, with a confidence for every match."""

import lazy_loader

__version__ = "0.3.1"

# The public names are listed in __init__.pyi and load on first use, so `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
