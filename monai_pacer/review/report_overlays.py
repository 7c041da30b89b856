"""An image with its landmarks, laid out in the image's unit so that a circle is true at any spacing."""

from __future__ import annotations

import base64
import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image

from monai_pacer.errors import InputError
from monai_pacer.io.images import read_image, reduction_factor
from monai_pacer.io.points import Prediction
from monai_pacer.io.spacing import SpacingOptions
from monai_pacer.review.report_cases import Case

_LONG_SIDE = 560
_JPEG_QUALITY = 70
_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True)
class Mark:
    """A landmark at ``(x, y)`` from the picture's top left corner. Lengths are in the image's unit."""

    name: str
    x: float
    y: float
    circle: float
    ere: float
    risk: float | None
    review: bool


@dataclass(frozen=True)
class Overlay:
    """One case's drawing.

    Attributes:
        case: what is drawn.
        size: the drawing's width and height, in the image's unit.
        matrix: SVG's six numbers, from indices with pixel edges at whole numbers to the drawing.
        jpeg: the picture in base 64, or ``""`` if the image could not be read.
        extent: how many of the original's pixels the picture covers, as ``(X, Y)``.
        marks: its landmarks, with those to review first.
        calibrated: whether the circles are calibrated radii rather than EREs.
    """

    case: Case
    size: tuple[float, float]
    matrix: tuple[float, ...]
    jpeg: str
    extent: tuple[int, ...]
    marks: list[Mark]
    calibrated: bool


def make_overlay(case: Case, options: SpacingOptions) -> Overlay:
    """Read a case's image and place its landmarks. A volume is averaged across its slices."""
    prediction = case.prediction
    axes = prediction.geometry.affine[:3, :2]
    # Keeps the axes' lengths and the angle between them, with x along the page.
    to_page = np.linalg.cholesky(axes.T @ axes).T
    width, height = prediction.geometry.shape[:2]
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ to_page.T
    origin, size = corners.min(axis=0), np.ptp(corners, axis=0)
    centres = (np.asarray(prediction.points)[:, :2] + 0.5) @ to_page.T - origin

    radii, risks = prediction.columns.get("radius", np.array(np.nan)), prediction.columns.get("risk")
    calibrated = not np.isnan(radii).all()
    circles = radii if calibrated else prediction.ere
    marks = [
        Mark(
            name=prediction.names[k],
            x=float(centres[k, 0]),
            y=float(centres[k, 1]),
            circle=float(circles[k]),
            ere=float(prediction.ere[k]),
            risk=None if risks is None else float(risks[k]),
            review=k in case.marked,
        )
        for k in dict.fromkeys([*case.marked, *range(len(prediction.names))])
    ]
    jpeg, extent = _picture(prediction, options, _LONG_SIDE / size.max())
    return Overlay(case, (size[0], size[1]), (*to_page.T.ravel(), *(0.0 - origin)), jpeg, extent, marks, calibrated)


def _picture(prediction: Prediction, options: SpacingOptions, pixels_per_unit: float) -> tuple[str, tuple[int, ...]]:
    shape = prediction.geometry.shape[:2]
    wanted = np.ceil(prediction.geometry.spacing[:2] * shape * pixels_per_unit).clip(1, shape).astype(int).tolist()
    if not prediction.source.paths:
        return "", shape
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They were given when the image was read for its prediction.
            pixels, geometry = read_image(prediction.source, options, min_shape=wanted)
    except InputError:
        return "", shape
    if geometry.shape != prediction.geometry.shape:
        return "", shape
    factor = reduction_factor(pixels.shape, geometry)
    plane = pixels.mean(axis=2) if pixels.ndim == 3 else pixels
    small = np.asarray(Image.fromarray(plane.T).resize(wanted, Image.Resampling.BILINEAR), dtype=np.float64)
    low, high = np.percentile(small[::2, ::2], _PERCENTILES)
    if high <= low:
        low, high = small.min(), small.max()
    grey = (((small - low) / ((high - low) or 1.0)).clip(0, 1) * 255).round().astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(grey).save(file, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return base64.b64encode(file.getvalue()).decode("ascii"), tuple(factor * size for size in plane.shape)
