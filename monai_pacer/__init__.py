"""Few-shot anatomical landmark detection in true millimetres, for MONAI."""

from monai_pacer.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__"]
