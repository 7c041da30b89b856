from math import inf, log, nan

import pytest
import torch

from monai_pacer.losses import OneHotHeatmapLoss, one_hot_nll

LOGITS = torch.tensor([[0.05, 0.1, 0.15], [0.2, 0.1, 0.4]]).log()[None, None] + 7


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        ((1, 2), -log(0.4)),
        ((0.25, 0), -0.75 * log(0.05) - 0.25 * log(0.2)),
        ((0.5, 1.5), -log(0.1 * 0.15 * 0.1 * 0.4) / 4),
        ((-0.4, 2.4), -log(0.15)),
        ((-0.6, 1), 0),
        ((1, 2.6), 0),
        ((nan, 1), 0),
        ((inf, 1), 0),
    ],
)
def test_hand_calculated_values(point, expected):
    assert one_hot_nll(LOGITS, torch.tensor([[point]])).item() == pytest.approx(expected, abs=1e-5)


def test_whole_voxels_give_cross_entropy():
    logits = torch.randn(1, 2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.cross_entropy(logits[0].flatten(1), torch.tensor([33, 59]))
    torch.testing.assert_close(OneHotHeatmapLoss()(logits, torch.tensor([[[1, 2, 3], [2, 3, 4]]])), expected)


def test_masked_landmarks_take_no_share_of_the_mean_or_gradient():
    logits = LOGITS.repeat(1, 2, 1, 1).requires_grad_()
    loss = OneHotHeatmapLoss()(logits, torch.tensor([[[1, 2], [nan, nan]]]))
    loss.backward()
    assert loss.item() == pytest.approx(-log(0.4), abs=1e-5)
    torch.testing.assert_close(logits.grad[0, 0], torch.tensor([[0.05, 0.1, 0.15], [0.2, 0.1, -0.6]]))
    assert not logits.grad[0, 1].any()


def test_an_all_masked_batch_gives_zero_with_a_gradient():
    logits = LOGITS.clone().requires_grad_()
    loss = OneHotHeatmapLoss()(logits, torch.full((1, 1, 2), nan))
    loss.backward()
    assert loss.item() == 0
    assert not logits.grad.any()


def test_an_impossible_neighbour_does_not_matter():
    logits = torch.tensor([[[[0, -inf], [0, -inf]]]])
    assert one_hot_nll(logits, torch.zeros(1, 1, 2)).item() == pytest.approx(log(2))


@pytest.mark.parametrize(("point", "probability"), [((5.5, 2.5), 0.1), ((0, 5), 0.15), ((7, 0), 0.2)])
def test_points_of_a_larger_image(point, probability):
    loss = OneHotHeatmapLoss(image_size=(8, 6))(LOGITS, torch.tensor([[point]]))
    assert loss.item() == pytest.approx(-log(probability), abs=1e-5)


def test_a_dense_target_is_refused():
    with pytest.raises(ValueError, match=r"points \(B, K, D\)"):
        OneHotHeatmapLoss()(LOGITS, LOGITS)
