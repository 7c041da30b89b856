from math import nan

import numpy as np
import pytest
import torch
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator

from monai_pacer import InputError
from monai_pacer.handlers import MeanERE, MeanRadialError, SuccessDetectionRate


class Strided(torch.nn.Module):
    """Its heatmaps are the image's channels, summed over blocks of 2 by 4 pixels."""

    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def forward(self, image):
        mass = 8 * torch.nn.functional.avg_pool2d(image, (2, 4))
        return mass.log() + 3 if self.logits else mass


def case(scale, unit="mm"):
    """The mode is at pixel (2.5, 5.5), and a quarter of the mass is (6, 8) pixels, or 5 * scale mm, away."""
    image = torch.zeros(2, 12, 20)
    image[:, 2, 4], image[:, 8, 12] = 0.75, 0.25
    affine = torch.diag(torch.tensor([2 / 3 * scale, 3 / 8 * scale, 1, 1]))
    label = torch.tensor([[4, 5.5], [2.5, 9.5] if scale < 4 else [nan, nan]])
    return {"image": MetaTensor(image, affine=affine, meta={"spacing_unit": unit}), "label": label}


def evaluate(cases, metrics, batch_size=1, decollate=True, logits=True):
    loader = DataLoader(cases, batch_size=batch_size)
    evaluator = SupervisedEvaluator("cpu", loader, Strided(logits), key_val_metric=metrics, decollate=decollate)
    evaluator.run()
    return evaluator.state


@pytest.mark.parametrize("logits", [True, False])
@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_in_an_evaluator(batch_size, decollate, logits):
    metrics = {"ere": MeanERE(), "mre": MeanRadialError(), "sdr": SuccessDetectionRate(2.5)}
    state = evaluate([case(scale) for scale in (1, 2, 3, 4, 5)], metrics, batch_size, decollate, logits)
    assert state.metrics == pytest.approx({"ere": 3.75, "mre": 3, "sdr": 37.5})
    expected = [[1, 1.5], [2, 3], [3, 4.5], [4, nan], [5, nan]]
    np.testing.assert_allclose(state.metric_details["mre"], expected, rtol=1e-6)
    assert metrics["mre"].unit == "mm"


def test_only_ere_works_without_labels():
    cases = [{"image": case(scale)["image"]} for scale in (1, 3)]
    assert evaluate(cases, {"ere": MeanERE()}, 2).metrics["ere"] == pytest.approx(2.5)
    with pytest.raises(KeyError, match="needs 'label'"):
        evaluate(cases, {"mre": MeanRadialError()}, 2)


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_mixed_units_are_refused(batch_size, decollate):
    with pytest.raises(InputError, match="mm and px"):
        evaluate([case(1), case(1, "px")], {"mre": MeanRadialError()}, batch_size, decollate)
