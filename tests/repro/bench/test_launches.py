import numpy as np
import pytest
import torch
from click.testing import CliRunner

from repro.bench.command import bench
from repro.bench.launches import count, decoding_steps
from repro.models.fast.decoder import Sizes
from repro.models.fast.kernels import can_fuse_attention, fused_attention


def test_views_and_allocations_are_free_and_a_product_counts_its_arithmetic():
    left, right = torch.empty(3, 5, device="meta"), torch.empty(7, 5, device="meta")
    assert count(lambda: (left.T[1:], torch.empty_like(left))).tolist() == [0, 0, 0]
    assert count(lambda: left @ right.T).tolist() == [1, 2 * 3 * 5 * 7, 4 * (15 + 35 + 21)]
    rows = torch.empty(2, dtype=torch.long, device="meta")
    assert count(lambda: right.index_select(0, rows).exp()).tolist() == [2, 0, 4 * (20 + 20)]


@pytest.mark.skipif(not can_fuse_attention(1, torch.device("meta")), reason="this PyTorch fuses no bias")
def test_fused_attention_counts_its_products_and_its_bias_and_must_be_aligned():
    q, bias = (torch.empty(6, 16, size, device="meta", dtype=torch.bfloat16) for size in (64, 16))
    launches, flops, moved = count(lambda: fused_attention(q, q, q, bias, 0.1))
    assert (launches, flops) == (1, 2 * 2 * 6 * 16 * 16 * 64)
    assert moved == 2 * (4 * q.numel() + bias.numel()) + 16  # with the generator's seed and offset
    with pytest.raises(ValueError, match="not aligned"):
        count(lambda: fused_attention(q, q[:, :15], q[:, :15], bias[..., :15].contiguous(), 0.1))


def test_long_outputs_of_different_batches_share_their_steps():
    """Three batches of eight rows. Each has one output of 40 tokens, and seven of 4."""
    outputs = np.tile([40, *[4] * 7], 3)
    steps = decoding_steps(np.full(24, 8), outputs, 63, Sizes(8 * 64, 1024, 1024, 1024))
    assert (steps.taken, steps.without_refilling) == (3 * 4 + 36, 3 * 40)


def test_a_row_is_charged_for_the_longest_prompt_in_its_batch():
    """Four rows attend to 80 tokens for two steps, and then three to 8 for another two, with padding."""
    steps = decoding_steps(np.array([5, 5, 5, 75]), np.array([4, 4, 4, 2]), 8, Sizes(1024, 1024, 1024, 2))
    assert (steps.taken, steps.mean_prompt) == (4, round((8 * 80 + 6 * 8) / 14))


@pytest.mark.slow
def test_the_counts_at_larges_depth_do_not_grow(monkeypatch):
    monkeypatch.setattr("repro.bench.run.product_rate", lambda *_: 1e9)
    monkeypatch.setattr("repro.bench.launches.POOL", 100)
    report = CliRunner().invoke(bench, ["launches", "--device", "cpu"], catch_exceptions=False).output
    cells = [line.split(" | ") for line in report.splitlines() if line.startswith("| ")]
    launches = {row[0].split()[1]: int(row[2].replace(",", "")) for row in cells[1:] if row[2]}
    assert 24 * 30 < launches["greedy"] < 840
    assert launches["greedy"] < launches["one"] < 990
    assert 24 * 150 < launches["training"] < 5200
