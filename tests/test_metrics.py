from math import inf, nan, sqrt

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, list_data_collate

from monai_pacer import InputError
from monai_pacer.metrics import (
    EREMetric,
    MeanRadialErrorMetric,
    SuccessDetectionRateMetric,
    compute_ere,
    compute_radial_errors,
)


def two_peaks(batch=1):
    """0.75 at (1, 1) and 0.25 at (4, 3): ERE is a quarter of the length of the step (3, 2)."""
    heatmaps = torch.zeros(batch, 1, 6, 5)
    heatmaps[:, 0, 1, 1], heatmaps[:, 0, 4, 3] = 0.75, 0.25
    return heatmaps


def calibrated(tensor, x, y, unit="mm"):
    return MetaTensor(tensor, affine=torch.diag(torch.tensor([x, y, 1.0, 1.0])), meta={"spacing_unit": unit})


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [
        (2, [sqrt(13) / 2] * 2),
        ((1, 2), [1.25, 1.25]),
        ([[1, 2], [4, 2.5]], [1.25, 3.25]),
        (torch.tensor([[4.0], [8.0]]), [sqrt(13), 2 * sqrt(13)]),
    ],
)
def test_ere_by_hand(spacing, expected):
    np.testing.assert_allclose(compute_ere(two_peaks(2), spacing)[:, 0], expected, rtol=1e-6)


def test_ere_is_measured_from_the_refined_mode_or_the_given_point():
    heatmaps = torch.zeros(1, 1, 3, 4)
    heatmaps[0, 0, :, 2] = torch.tensor([0.1, 0.5, 0.4])
    assert compute_ere(heatmaps, (2, 9)).item() == pytest.approx(2 * (0.1 * 1.3 + 0.5 * 0.3 + 0.4 * 0.7))
    assert compute_ere(heatmaps, (2, 9), np.array([[[0, 2]]])).item() == pytest.approx(2 * (0.5 + 0.4 * 2))


def test_ere_in_3d():
    heatmaps = torch.zeros(1, 1, 3, 4, 5)
    heatmaps[0, 0, 0, 0, 0], heatmaps[0, 0, 2, 1, 3] = 0.9, 0.1
    assert compute_ere(heatmaps, (1, 3, 2)).item() == pytest.approx(0.7)


@pytest.mark.parametrize(
    "affine",
    [
        [[2, 3, 7], [0, 2.5, 9], [0, 0, 1]],
        [[2, 3, 0, 7], [0, 2.5, 0, 9], [0, 0, 1, 0], [0, 0, 0, 1]],
        [[0, 0, 1, 7], [4, 0, 0, 9], [0, -2.5, 0, 0], [0, 0, 0, 1]],
    ],
    ids=["sheared 3x3", "sheared", "sagittal"],
)
def test_ere_reads_the_whole_affine(affine):
    assert compute_ere(MetaTensor(two_peaks(), affine=torch.tensor(affine))).item() == pytest.approx(13 / 4)


def test_each_image_of_a_batch_has_its_own_geometry():
    items = [calibrated(two_peaks()[0], 1, 2), calibrated(two_peaks()[0], 4, 2.5)]
    for batch in (items, list_data_collate(items)):
        metric = EREMetric()
        np.testing.assert_allclose(metric(batch), [[1.25], [3.25]])
        assert (metric.aggregate().item(), metric.unit) == (2.25, "mm")
    np.testing.assert_allclose(EREMetric()(list(two_peaks(2)), spacing=[[1, 2], [4, 2.5]]), [[1.25], [3.25]])


def test_the_image_corrects_for_a_stride():
    image = calibrated(torch.zeros(1, 1, 12, 20), 0.5, 0.5)
    assert compute_ere(calibrated(two_peaks(), 0.5, 0.5), image=image).item() == pytest.approx(1.25)


def test_low_mass_can_be_dropped_and_the_rest_is_renormalised():
    heatmaps = two_peaks() * 0.98
    heatmaps[0, 0, 5, 0] = 0.02
    assert compute_ere(heatmaps, (1, 2)).item() == pytest.approx(0.98 * 1.25 + 0.02 * sqrt(20))
    assert compute_ere(heatmaps, (1, 2), min_peak_fraction=0.05).item() == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("heatmaps", "spacing", "message"),
    [
        (two_peaks(), None, "spacing="),
        (two_peaks().log(), 1, "spatial_softmax"),
        (two_peaks() * 2, 1, "must sum to 1"),
        (two_peaks()[0], 1, r"\(B, K, X, Y"),
        (two_peaks(), 0, "positive"),
        (two_peaks(), (1, nan), "positive"),
        (two_peaks(3), (1, 2, 3), "one row per image"),
        (calibrated(two_peaks(), 0, 1), None, "no finite size"),
    ],
)
def test_refusals(heatmaps, spacing, message):
    with pytest.raises(ValueError, match=message):
        compute_ere(heatmaps, spacing)


def test_units_are_never_mixed():
    items = [calibrated(two_peaks()[0], 1, 2), calibrated(two_peaks()[0], 1, 1, "px")]
    metric = EREMetric()
    metric(items[:1])
    for batch in (items[1:], list_data_collate(items)):
        with pytest.raises(InputError, match="mm and px"):
            metric(batch)
    metric.reset()
    metric(items[1:])
    assert metric.unit == "px"


def test_a_nan_heatmap_is_not_averaged_away():
    heatmaps = two_peaks(2)
    heatmaps[1] = nan
    metric = EREMetric()
    metric(heatmaps, spacing=(1, 2))
    assert metric.aggregate().isnan()
    np.testing.assert_allclose(metric.aggregate("mean_channel"), [1.25, nan])


def test_radial_metrics_mask_missing_labels():
    predicted = torch.tensor([[[3.0, 2], [0, 1]], [[1, 0], [5, 5]]])
    truth = torch.tensor([[[0.0, 0], [0, 0]], [[0, 0], [nan, nan]]])
    image = calibrated(torch.zeros(2, 1, 6, 7), 1, 2)
    error, rate = MeanRadialErrorMetric(), SuccessDetectionRateMetric(2)
    np.testing.assert_allclose(error(predicted, truth, image=image), [[5, 2], [1, nan]])
    rate(list(predicted), list(truth), spacing=(1, 2))
    assert error.aggregate().item() == pytest.approx(8 / 3)
    assert error.aggregate("mean_batch").tolist() == [3, 2]
    assert rate.aggregate().item() == pytest.approx(200 / 3)


def test_a_failed_prediction_is_a_miss():
    predicted, truth = torch.tensor([[[nan, nan], [0, 0]]]), torch.zeros(1, 2, 2)
    assert compute_radial_errors(predicted, truth, 1).tolist() == [[inf, 0]]
    assert SuccessDetectionRateMetric()(predicted, truth, spacing=1).tolist() == [[0, 100]]
    with pytest.raises(ValueError, match="spacing="):
        compute_radial_errors(predicted, truth)
