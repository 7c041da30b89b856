"""Deriving a plan from the images and labels."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monai_pacer.errors import InputError, did_you_mean
from monai_pacer.geometry import ImageGeometry
from monai_pacer.io.points import Labels
from monai_pacer.plan import ENCODER_STRIDE, Plan, view_multiple


class Preset(NamedTuple):
    """How much work a run does.

    Attributes:
        tokens: about how many patches the encoder cuts a view into.
        encoded_copies: about how many augmented copies the labelled images get between them.
        visits: how often a stage that admits the whole pool sees each image, at least.
        settings: further entries of the plan.
    """

    tokens: int
    encoded_copies: int
    visits: float
    settings: dict[str, Any]


PRESETS = {
    "quick": Preset(
        352, 25, 1, {"steps_per_epoch": 25, "warmup_epochs": 6, "epochs_per_stage": 2, "patches_per_image": 3}
    ),
    "default": Preset(832, 50, 2, {}),
    "thorough": Preset(832, 100, 6, {"warmup_epochs": 12, "epochs_per_stage": 8}),
}
_WINDOW_PER_RADIUS = 0.47
_PATCH_STEP_RANGE = (1.2, 2.4)


def make_plan(
    geometries: Mapping[str, ImageGeometry],
    labels: Labels,
    preset: str = "default",
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """Return the plan for these images, of which ``labels`` names the labelled ones.

    Args:
        geometries: of the labelled and the pool images, by id.
        labels: in the original images' indices.
        preset: ``"quick"``, ``"default"`` or ``"thorough"``.
        overrides: entries of the plan, which replace the derived ones. What is derived from them follows.
    """
    work, overrides = _preset(preset), dict(overrides or {})
    detector = str(overrides.get("detector", Plan.detector))
    unit = next(iter(geometries.values())).unit
    plan = Plan(labels.names, unit, derive_view_size(geometries, preset, detector), detector, **work.settings)
    plan = plan.with_overrides(overrides)
    pool_per_epoch = plan.steps_per_epoch * plan.batch_size * (1 - plan.labelled_share)
    pool_size = len(geometries) - len(labels.points)
    derived = {
        "augmented_copies": math.ceil(work.encoded_copies / len(labels.points)),
        "epochs_per_stage": max(plan.epochs_per_stage, math.ceil(work.visits * pool_size / pool_per_epoch)),
        "patch_step": _patch_step(geometries, labels, plan),
    }
    if plan.detector == "unet":
        derived |= {"shape_prior": False, "mode_smoothing": 0, "augmented_copies": 0}
    return plan.with_overrides(derived | overrides)


def derive_view_size(
    geometries: Mapping[str, ImageGeometry], preset: str = "default", detector: str = Plan.detector
) -> tuple[int, ...]:
    """Return the grid with the images' median shape and the preset's area. It does not depend on the labels."""
    for image_id, geometry in geometries.items():
        if geometry.spatial_dims != 2:
            raise InputError(f"{image_id} is a volume, and the detectors take 2D images only. Give single slices.")
    extents = np.array([geometry.spacing * geometry.shape for geometry in geometries.values()])
    aspect = float(np.clip(np.median(extents[:, 0] / extents[:, 1]), 1 / 8, 8))
    # The U-Net sees its whole view, where the frozen encoder sees half the size.
    side = math.sqrt(_preset(preset).tokens) * ENCODER_STRIDE / (2 if detector == "unet" else 1)
    multiple = view_multiple(detector)
    return tuple(max(2, round(side * aspect**power / multiple)) * multiple for power in (0.5, -0.5))


def _preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"Unknown preset {name!r}. {did_you_mean(str(name), PRESETS)}")
    return PRESETS[name]


def _patch_step(geometries: Mapping[str, ImageGeometry], labels: Labels, plan: Plan) -> float:
    """Size the window by the spread of the landmarks, but never zoom far beyond the images' own pixels."""
    steps = []
    for image_id, points in labels.points.items():
        geometry = geometries[image_id]
        view_pixel = (geometry.spacing * geometry.shape / plan.view_size).max()
        radius = np.sqrt(np.nanmean(geometry.distances(points, np.nanmean(points, axis=0)) ** 2))
        steps.append(max(_WINDOW_PER_RADIUS * radius / plan.patch_size, geometry.spacing.min() / 2) / view_pixel)
    return round(float(np.clip(np.median(steps), *_PATCH_STEP_RANGE)), 2)
