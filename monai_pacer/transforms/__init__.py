"""MONAI transforms that keep points and true spacing with their images, in array and dictionary (``d``) forms."""

from monai_pacer.transforms.array import (
    DecodeHeatmaps,
    PointsToGrid,
    PointsToOriginal,
    RandAffineWithPoints,
    ResampleToGrid,
)
from monai_pacer.transforms.dictionary import (
    DecodeHeatmapsd,
    PointsToGridd,
    PointsToOriginald,
    RandAffineWithPointsd,
    ResampleToGridd,
)
from monai_pacer.transforms.load import LoadCalibratedImage, LoadCalibratedImaged

__all__ = [
    "DecodeHeatmaps",
    "DecodeHeatmapsd",
    "LoadCalibratedImage",
    "LoadCalibratedImaged",
    "PointsToGrid",
    "PointsToGridd",
    "PointsToOriginal",
    "PointsToOriginald",
    "RandAffineWithPoints",
    "RandAffineWithPointsd",
    "ResampleToGrid",
    "ResampleToGridd",
]
