"""Checking what reaches a config from the command line, where MONAI accepts any name and guesses at types."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_pacer.data.cache import FeatureCache
from monai_pacer.errors import InputError, did_you_mean
from monai_pacer.io.spacing import SpacingOptions
from monai_pacer.plan import as_flag
from monai_pacer.runs import TEMPLATE

_MONAI_KEYS = ("_meta_", "imports", "initialize", "run", "finalize")


def check_overrides(*configs: str) -> None:
    """Refuse a top-level entry that the named configs lack and that nothing refers to: it is a mistyped override."""
    if (workflow := _running_workflow()) is None:
        return
    known = set(_MONAI_KEYS) | {workflow.init_id, workflow.run_id, workflow.final_id}
    for name in configs:
        known |= set(ConfigParser.load_config_file(TEMPLATE / "configs" / f"{name}.yaml"))
    config = workflow.parser.config
    used = set(re.findall(r"[@%](\w+)", repr(config)))
    for key in config:
        if key not in known | used:
            raise InputError(f"The config has no entry {key!r}. {did_you_mean(key, known)}")


def running_bundle_root() -> Path:
    """Return the bundle whose config is being run, wherever it has been moved to."""
    workflow = _running_workflow()
    return Path() if workflow is None else workflow.config_root_path.absolute().parent


def plan_settings(plan: Any, **options: Any) -> dict[str, Any]:
    """Return the plan's overrides from the config's ``plan`` entry and the options that have entries of their own."""
    if not isinstance(plan, Mapping):
        raise InputError(f"plan is {plan!r}. Give its settings one by one, as in --plan::batch_size 8.")
    return {**options, **plan}


def spacing_options(spacing: Any, override_spacing: Any, units: Any) -> SpacingOptions:
    return SpacingOptions(spacing, as_flag("override_spacing", override_spacing), units)


def feature_cache(cache_dir: Any, cache_size: Any) -> FeatureCache:
    return FeatureCache(as_path("cache_dir", cache_dir), cache_size)


def as_path(name: str, value: Any) -> Path | None:
    """Return an optional path, refusing one that the command line has turned into a number or a tuple."""
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{name} was read as {value!r}, not as a path. Begin the path with ./ or give it in full.")
    return Path(value).expanduser()


def required_path(name: str, value: Any) -> Path:
    if (path := as_path(name, value)) is None:
        raise InputError(f"{name} is not set. Give --{name} PATH.")
    return path


def _running_workflow() -> ConfigWorkflow | None:
    # MONAI gives a config's expressions no handle on the config itself, so it is found among the callers.
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), ConfigWorkflow):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None
