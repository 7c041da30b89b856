"""The default 2D detector: a frozen encoder finds each landmark roughly, and a small network on a patch places it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from monai_pacer.heatmaps import expected_radial_error, refined_modes
from monai_pacer.networks.detector import Detection, Detector
from monai_pacer.networks.dinov2 import PATCH, DinoV2Encoder
from monai_pacer.networks.levels import COARSE_CELLS_PER_TOKEN, PATCH_PIXELS_PER_CELL, FeatureProjection, Levels
from monai_pacer.networks.pretrained import DINOV2, RESNET18, pretrained_weights
from monai_pacer.networks.shape_prior import ShapePrior
from monai_pacer.patches import grid_indices, patch_positions, sample_at
from monai_pacer.plan import ENCODER_STRIDE, Plan

COARSE_CELL = ENCODER_STRIDE / COARSE_CELLS_PER_TOKEN
"""The size of a coarse heatmap's cell, in view pixels."""

_COARSE_BLUR, _FINE_BLUR = 1.5, 3.5
_PRIOR_ROUNDS = 2
_PRIOR_REACH = 8 * COARSE_CELL


class _Heatmaps(NamedTuple):
    """A view's heatmaps in two parts, which together sum to one per landmark.

    Attributes:
        outside: ``(K, *coarse grid)``, the coarse mass that lies outside the window.
        inside: ``(K, *window)``, the rest of the mass, as the fine level redistributes it.
        centres: ``(K, 2)`` view indices of the windows.
    """

    outside: torch.Tensor
    inside: torch.Tensor
    centres: torch.Tensor


class TwoLevelDetector(Detector):
    """The fine level redistributes the coarse mass inside its window and leaves the rest where it is.

    The result is one heatmap per landmark, whose ERE is sharp where the fine level is sure and still sees a distant
    second mode.
    """

    trainable: Levels

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.encoder = DinoV2Encoder([size * PATCH // ENCODER_STRIDE for size in plan.view_size], plan.encoder_blocks)
        self.projection = FeatureProjection(self.encoder.out_channels, plan.feature_channels)
        self.trainable = Levels(plan).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.shape_prior = ShapePrior(len(plan.landmarks), plan.spatial_dims)
        self.fine_cell = plan.patch_step * PATCH_PIXELS_PER_CELL
        self.window = plan.patch_size // PATCH_PIXELS_PER_CELL

    def load_pretrained(self, folder: Path | None = None) -> None:
        self.encoder.load_pretrained(pretrained_weights(DINOV2, folder))
        self.trainable.fine.backbone.load_pretrained(pretrained_weights(RESNET18, folder))

    def encode(self, views: torch.Tensor) -> torch.Tensor:
        """Return the frozen encoder's features of ``(B, 1, X, Y)`` views, before anything that is fitted."""
        with self._mixed_precision():
            return self.encoder(F.avg_pool2d(views.to(self.device, torch.float32), ENCODER_STRIDE // PATCH)).float()

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Return ``(B, K, X / 2, Y / 2)`` log-probabilities. ``locate`` decodes the same heatmaps, unassembled."""
        views = views.as_subclass(torch.Tensor)
        features = self.projection(self.encode(views))
        return torch.stack([self._assemble(self._heatmaps(*pair)) for pair in zip(views, features, strict=True)])

    @torch.no_grad()
    def locate(self, view: torch.Tensor, linear: np.ndarray, features: torch.Tensor | None = None) -> Detection:
        view = view.to(self.device, torch.float32)
        features = self.projection(self.encode(view[None]))[0] if features is None else features.to(view)
        outside, inside, centres = self._heatmaps(view, features)
        modes = self._modes(inside, _FINE_BLUR)
        points = centres + (modes - (self.window - 1) / 2) * self.fine_cell
        ere = expected_radial_error(inside[None], linear * self.fine_cell, modes[None])
        ere += expected_radial_error(outside[None], linear * COARSE_CELL, to_coarse_cells(points)[None])
        return Detection(points.cpu(), ere[0].cpu(), features.cpu())

    def _heatmaps(self, view: torch.Tensor, features: torch.Tensor) -> _Heatmaps:
        logits = seen = self.trainable.coarse(features[None])[0]
        cells = (grid_indices(logits.shape[1:], logits.device) + 0.5) * COARSE_CELL - 0.5
        rounds = _PRIOR_ROUNDS if self.plan.shape_prior else 0
        for round_ in range(rounds + 1):
            coarse = _softmax(logits)
            centres = (self._modes(coarse, _COARSE_BLUR) + 0.5) * COARSE_CELL - 0.5
            if round_ < rounds:
                logits = seen + self.shape_prior(_softmax(seen).detach(), cells, centres, _PRIOR_REACH)

        patches = sample_at(view[None], patch_positions(centres, self.plan.patch_step, self.plan.patch_size))
        with self._mixed_precision():
            fine = self.trainable.fine(patches, torch.arange(len(centres), device=centres.device))[:, 0]
        window = to_coarse_cells(patch_positions(centres, self.fine_cell, self.window))
        # The levels err in different ways, so their geometric mean beats either alone.
        inside = _softmax((fine + sample_at(logits[:, None], window, "bicubic", "border")[:, 0]) / 2)
        beyond = (cells - centres[:, None, None]).abs().amax(-1) > self.window * self.fine_cell / 2
        outside = coarse * beyond
        return _Heatmaps(outside, inside * (1 - outside.sum((1, 2), keepdim=True)).clamp(min=1e-6), centres)

    def _assemble(self, heatmaps: _Heatmaps) -> torch.Tensor:
        size = [side // 2 for side in self.plan.view_size]
        pixels = grid_indices(size, self.device) * 2 + 0.5
        in_window = (pixels - heatmaps.centres[:, None, None]) / self.fine_cell + (self.window - 1) / 2
        density = sample_at(heatmaps.inside[:, None], in_window)[:, 0] / self.fine_cell**2
        density = density + F.interpolate(heatmaps.outside[None], size, mode="bilinear")[0] / COARSE_CELL**2
        return (density / density.sum((1, 2), keepdim=True)).clamp(min=1e-30).log()

    def _modes(self, heatmaps: torch.Tensor, blur: float) -> torch.Tensor:
        """Return the refined modes under a Gaussian blur, where a broad peak's top is steadier than its argmax."""
        if sigma := blur * self.plan.mode_smoothing:
            along_x, along_y = (_blur_matrix(size, sigma, heatmaps.device) for size in heatmaps.shape[1:])
            heatmaps = along_x @ heatmaps @ along_y
        return refined_modes(heatmaps[None])[0]

    def _mixed_precision(self) -> torch.autocast:
        return torch.autocast("cuda", enabled=self.device.type == "cuda")


def to_coarse_cells(points: torch.Tensor) -> torch.Tensor:
    """Return view indices as indices of the coarse heatmap."""
    return (points + 0.5) / COARSE_CELL - 0.5


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    # The floor keeps denormal numbers, which are very slow on a CPU, out of all that follows.
    return logits.flatten(1).log_softmax(1).clamp(min=-40).exp().reshape(logits.shape)


def _blur_matrix(size: int, sigma: float, device: torch.device) -> torch.Tensor:
    indices = torch.arange(size, device=device)
    return ((indices[:, None] - indices).square() / (-2 * sigma**2)).clamp(min=-30).exp()
