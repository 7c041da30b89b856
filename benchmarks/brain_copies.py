"""Deformed copies of one brain, with its fiducials carried along: the cohort of ``volumes.py``.

It shares no code with training's augmentation, and varies what that does not: shape, voxel size, field of view and the
order of the axes.
"""

from __future__ import annotations

import csv
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.spatial.transform import Rotation

FIELD_OF_VIEW_MM = ((170, 210), (200, 245), (150, 200))
IN_PLANE_MM, SLICE_MM = (0.9, 1.4), (1.0, 2.5)
TURN_DEGREES, SHIFT_MM, STRETCH, HEADER_TURN_DEGREES = 12, 12, 0.1, 8
# Knots per axis, and the standard deviation of their displacement in millimetres.
DEFORMATIONS = ((5, 4.0), (11, 1.5))
CONTRAST, BIAS, NOISE = 0.5, 0.15, (0.01, 0.05)


class SmoothField:
    """Random values at a lattice of knots over a grid, with cubic splines between them."""

    def __init__(self, random: np.random.Generator, shape: np.ndarray, knots: int, size: float, channels: int) -> None:
        self.values = random.normal(0, size, (channels, knots, knots, knots)).astype(np.float32)
        self.bases = [CubicSpline(np.linspace(0, side - 1, knots), np.eye(knots), bc_type="natural") for side in shape]
        self.shape = shape

    def on_grid(self) -> np.ndarray:
        weights = [
            basis(np.arange(side)).astype(np.float32) for basis, side in zip(self.bases, self.shape, strict=True)
        ]
        return np.einsum("cijk,xi,yj,zk->cxyz", self.values, *weights, optimize=True)

    def at(self, indices: np.ndarray) -> np.ndarray:
        weights = [basis(along) for basis, along in zip(self.bases, indices.T, strict=True)]
        return np.einsum("cijk,ni,nj,nk->nc", self.values, *weights)


def read_fiducials(path: Path) -> dict[str, np.ndarray]:
    """Return the RAS positions in a Slicer ``.fcsv`` file, by label."""
    rows = csv.reader(line for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return {row[11]: np.array(row[1:4], float) for row in rows}


def make_copy(
    template: nibabel.Nifti1Image, fiducials: np.ndarray, seed: int
) -> tuple[nibabel.Nifti1Image, np.ndarray]:
    """Return a copy, and the ``(K, 3)`` voxel indices in it of the template's RAS ``fiducials``."""
    random = np.random.default_rng(seed)
    affine, shape, slice_axis = _scan_grid(random)
    # From the copy's indices to the template's world: an affine map, and then a smooth displacement.
    pose = np.eye(4)
    pose[:3, :3] = _turn(random, TURN_DEGREES) * np.exp(random.uniform(-STRETCH, STRETCH, 3))
    pose[:3, 3] = fiducials.mean(0) + random.uniform(-SHIFT_MM, SHIFT_MM, 3)
    to_template = pose @ affine
    fields = [SmoothField(random, shape, knots, size, 3) for knots, size in DEFORMATIONS]

    to_voxels = np.linalg.inv(template.affine).astype(np.float32)
    positions = _apply(to_template, np.indices(shape, np.float32)) + sum(field.on_grid() for field in fields)
    voxels = template.get_fdata(dtype=np.float32)
    pixels = ndimage.map_coordinates(voxels, _apply(to_voxels, positions), order=1) / np.percentile(voxels, 99.5)
    thickness = np.linalg.norm(affine[:3, slice_axis])
    pixels = ndimage.gaussian_filter1d(pixels, 0.5 * np.sqrt(1 - 1 / thickness**2) + 1e-6, slice_axis)

    inverse, indices = np.linalg.inv(to_template), np.tile((shape - 1) / 2, (len(fiducials), 1))
    for _ in range(200):
        miss = fiducials - _apply(to_template, indices.T).T - sum(field.at(indices) for field in fields)
        indices += 0.5 * miss @ inverse[:3, :3].T
    if np.abs(miss).max() > 1e-3 or (indices < 0).any() or (indices > shape - 1).any():
        raise ValueError(f"Copy {seed} folds at a fiducial, or cuts one off.")
    image = nibabel.Nifti1Image(_scanned(random, pixels), affine)
    image.header.set_xyzt_units("mm")
    image.set_qform(affine, 1)
    return image, indices


def write_copies(template_path: Path, folder: Path, seeds: range) -> None:
    """Write a NIfTI file per seed into ``folder``, and last their points beside it, as ``folder.csv``."""
    template = nibabel.load(template_path)
    fiducials = read_fiducials(template_path.with_name(template_path.name.partition(".")[0] + ".fcsv"))
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["image", "landmark", "x", "y", "z"]]
    for seed in seeds:
        image, indices = make_copy(template, np.array(list(fiducials.values())), seed)
        nibabel.save(image, folder / (name := f"{seed:04d}.nii"))
        rows += [[name, label, *point.round(4)] for label, point in zip(fiducials, indices, strict=True)]
    with folder.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _scan_grid(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the affine and shape of a grid around the world's origin, and the axis of its thick slices."""
    order, slice_axis = random.permutation(3), int(random.integers(3))
    spacing = np.full(3, random.uniform(*IN_PLANE_MM))
    spacing[slice_axis] = random.uniform(*SLICE_MM)
    shape = np.round(random.uniform(*np.transpose(FIELD_OF_VIEW_MM))[order] / spacing).astype(int)
    oblique = _turn(random, HEADER_TURN_DEGREES * (random.random() < 0.5))
    affine = np.eye(4)
    affine[:3, :3] = oblique[:, order] * random.choice([-1, 1], 3) * spacing
    affine[:3, 3] = -affine[:3, :3] @ (shape - 1) / 2
    return affine, shape, slice_axis


def _scanned(random: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Give tissue another rising contrast curve, a bias field, Rician noise and an arbitrary scale."""
    levels = np.linspace(0, 1.5, 7)
    curve = PchipInterpolator(levels, np.r_[0, np.exp(random.uniform(-CONTRAST, CONTRAST, 6)).cumsum() / 4])
    table = curve(np.linspace(0, 1.5, 1024)).astype(np.float32)
    pixels = table[(pixels * (1023 / 1.5)).round().clip(0, 1023).astype(np.int16)]
    pixels *= np.exp(SmoothField(random, np.array(pixels.shape), 3, BIAS, 1).on_grid()[0])
    real, imaginary = random.standard_normal((2, *pixels.shape), np.float32) * np.float32(random.uniform(*NOISE))
    return (np.hypot(pixels + real, imaginary) * random.uniform(300, 3000)).astype(np.int16)


def _turn(random: np.random.Generator, degrees: float) -> np.ndarray:
    return Rotation.from_euler("xyz", random.uniform(-degrees, degrees, 3), degrees=True).as_matrix()


def _apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map ``(3, ...)`` points."""
    affine = affine.astype(points.dtype)
    return (affine[:3, :3] @ points.reshape(3, -1) + affine[:3, 3:]).reshape(points.shape)
