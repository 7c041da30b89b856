"""Finding, checking, running and writing the MONAI bundle."""

from monai_pacer.bundle.arguments import (
    check_overrides,
    checkpoint_path,
    feature_cache,
    plan_settings,
    required_path,
    running_bundle_root,
    spacing_options,
)
from monai_pacer.bundle.running import config_path, run_config

__all__ = [
    "check_overrides",
    "checkpoint_path",
    "config_path",
    "feature_cache",
    "plan_settings",
    "required_path",
    "run_config",
    "running_bundle_root",
    "spacing_options",
]
