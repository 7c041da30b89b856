"""The MONAI bundle templates, installed as ``monai_pacer.bundles``."""
