"""Deriving a plan from the images and labels."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monai_pacer.data.volume_views import upright_extent
from monai_pacer.errors import InputError, did_you_mean
from monai_pacer.geometry import ImageGeometry
from monai_pacer.io.points import Labels
from monai_pacer.networks.dinov2 import PATCH
from monai_pacer.plan import DETECTORS, ENCODER_STRIDE, OVERVIEW_MULTIPLE, Plan, view_multiple

AUTO = "auto"
"""In place of a detector's name: the default one for the images' dimensions."""


class Preset(NamedTuple):
    """How much work a run does.

    Attributes:
        tokens: about how many patches the encoder cuts a view into, where the images have the detail for them.
        encoded_copies: about how many augmented copies the labelled images get between them.
        visits: how often a stage that admits the whole pool sees each image, at least.
        settings: further entries of the plan.
        overview_voxels: about how many a volume's coarse level sees.
        volume_settings: further entries of the plan for volumes, in place of ``settings``.
    """

    tokens: int
    encoded_copies: int
    visits: float
    settings: dict[str, Any]
    overview_voxels: int = 2**17
    volume_settings: Mapping[str, Any] = {}


PRESETS = {
    "quick": Preset(
        352,
        25,
        1,
        {"steps_per_epoch": 25, "warmup_epochs": 6, "epochs_per_stage": 2, "patches_per_image": 3},
        2**15,
        {"warmup_epochs": 6, "epochs_per_stage": 1, "patch_size": 24},
    ),
    "default": Preset(1248, 50, 2, {}, 2**17, {"warmup_epochs": 12, "epochs_per_stage": 4}),
    "thorough": Preset(
        1800,
        100,
        3,
        {"warmup_epochs": 12, "epochs_per_stage": 4, "patches_per_image": 8, "average_decay": 0.995},
        2**17,
        {"warmup_epochs": 30, "epochs_per_stage": 12},
    ),
}
_FOR_VOLUMES = {"batch_size": 2, "patch_size": 32, "patch_step": 1.0, "patches_per_image": 8, "turn_degrees": 15.0}
# With a coarser overview, the coarse level's error would reach the edge of the fine level's window.
_LARGEST_OVERVIEW_STRIDE = 5
_USUAL_EXTENT_PERCENTILE = 75
# More patches than this only pay while each still covers as many of an image's own pixels as the encoder takes.
_TOKENS_FOR_ANY_IMAGE = 832
_BENDING = 0.009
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
    plan = plan_without_labels(geometries, labels.names, preset, overrides)
    detector = overrides["detector"] = plan.detector
    pool_per_epoch = plan.steps_per_epoch * plan.batch_size * (1 - plan.labelled_share)
    pool_size = len(geometries) - len(labels.points)
    derived: dict[str, Any] = {
        "epochs_per_stage": max(plan.epochs_per_stage, math.ceil(work.visits * pool_size / pool_per_epoch)),
        "augmented_copies": 0,
    }
    if detector == "dinov2":
        derived |= {"augmented_copies": math.ceil(work.encoded_copies / len(labels.points)), "bending": _BENDING}
    if plan.spatial_dims == 2:
        derived["patch_step"] = _patch_step(geometries, labels, plan)
    if detector == "unet":
        derived |= {"shape_prior": False, "mode_smoothing": 0}
    return plan.with_overrides(derived | overrides)


def plan_without_labels(
    geometries: Mapping[str, ImageGeometry],
    names: tuple[str, ...],
    preset: str = "default",
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """Return a plan with the detector and the views that ``make_plan`` will choose, whatever the labels."""
    overrides = dict(overrides or {})
    dims, unit = next((geometry.spatial_dims, geometry.unit) for geometry in geometries.values())
    detector = overrides["detector"] = _choose_detector(str(overrides.get("detector", AUTO)), dims)
    if dims == 3:
        plan = _plan_for_volumes(geometries, names, preset, overrides)
    else:
        plan = Plan(names, unit, derive_view_size(geometries, preset, detector), detector, **_preset(preset).settings)
    return plan.with_overrides(overrides)


def derive_view_size(
    geometries: Mapping[str, ImageGeometry], preset: str = "default", detector: str = Plan.detector
) -> tuple[int, ...]:
    """Return the 2D grid with the images' median shape and the preset's area. It does not depend on the labels."""
    extents = np.array([geometry.spacing * geometry.shape for geometry in geometries.values()])
    aspect = float(np.clip(np.median(extents[:, 0] / extents[:, 1]), 1 / 8, 8))
    detail = np.median([math.prod(geometry.shape) for geometry in geometries.values()]) / PATCH**2
    tokens = min(_preset(preset).tokens, max(_TOKENS_FOR_ANY_IMAGE, 0 if detector == "unet" else detail))
    # The U-Net sees its whole view, where the frozen encoder sees half the size.
    side = math.sqrt(tokens) * ENCODER_STRIDE / (2 if detector == "unet" else 1)
    multiple = view_multiple(detector)
    return tuple(max(2, round(side * aspect**power / multiple)) * multiple for power in (0.5, -0.5))


def derive_voxel_size(geometries: Mapping[str, ImageGeometry], preset: str = "default") -> float:
    """Return the volumes' usual finest spacing, or a coarser one where a view would be too large for the preset."""
    finest = np.median([geometry.spacing.min() for geometry in geometries.values()])
    most = _preset(preset).overview_voxels * _LARGEST_OVERVIEW_STRIDE**3
    return float(max(finest, np.cbrt(_usual_extent(geometries).prod() / most)))


def _choose_detector(name: str, dims: int) -> str:
    if name not in (AUTO, *DETECTORS):
        raise InputError(f"Unknown detector {name!r}. {did_you_mean(name, (AUTO, *DETECTORS))}")
    if name == ("dinov2" if dims == 3 else "unet3d"):
        kind = "volumes" if dims == 3 else "2D images"
        raise InputError(f"The {name} detector does not take {kind}. Leave the detector out, and it is chosen for you.")
    return "unet3d" if dims == 3 else Plan.detector if name == AUTO else name


def _plan_for_volumes(
    geometries: Mapping[str, ImageGeometry], names: tuple[str, ...], preset: str, overrides: Mapping[str, Any]
) -> Plan:
    """Derive the voxel size, the overview's stride and the training grid, each from those before it as overridden."""
    work, unit = _preset(preset), next(iter(geometries.values())).unit
    # A plan checks its entries, and a 2D one takes any valid pair of these two.
    given = {name: overrides[name] for name in ("voxel_size", "overview_stride") if name in overrides}
    checked = Plan(names, unit, (ENCODER_STRIDE,) * 2, **given)
    voxel_size = checked.voxel_size or derive_voxel_size(geometries, preset)
    sides = _usual_extent(geometries) / voxel_size
    stride = int(np.clip(np.ceil(np.cbrt(sides.prod() / work.overview_voxels) - 0.25), 1, _LARGEST_OVERVIEW_STRIDE))
    stride = checked.overview_stride if "overview_stride" in given else stride
    multiple = stride * OVERVIEW_MULTIPLE
    view_size = tuple(max(2, round(side / multiple)) * multiple for side in sides.round(6).tolist())
    settings: dict[str, Any] = {**_FOR_VOLUMES, **work.volume_settings}
    return Plan(names, unit, view_size, "unet3d", voxel_size=voxel_size, overview_stride=stride, **settings)


def _usual_extent(geometries: Mapping[str, ImageGeometry]) -> np.ndarray:
    return np.percentile([upright_extent(one) for one in geometries.values()], _USUAL_EXTENT_PERCENTILE, axis=0)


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
    # A view with more detail than usual needs longer steps for a window over the same anatomy.
    finer = max(1.0, round(math.sqrt(math.prod(plan.view_size) / _TOKENS_FOR_ANY_IMAGE) / ENCODER_STRIDE, 1))
    return round(float(np.clip(np.median(steps), _PATCH_STEP_RANGE[0], finer * _PATCH_STEP_RANGE[1])), 2)
