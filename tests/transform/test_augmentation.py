import numpy as np
import pytest

from feedline import ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel
from feedline_daemon.transform.draws import words
from feedline_daemon.transform.ops.color import jitter_draws
from feedline_daemon.transform.ops.erasing import erased_boxes
from feedline_daemon.transform.ops.policies import policy_draws
from feedline_daemon.transform.ops.warps import affine_draws
from imaging.pictures import encoded, picture, plan, run, run_one

PIXELS = picture(24, 32)
CELL = encoded(PIXELS, "raw")
KEYS = derive(7, np.arange(6000))
NORMALIZE = ops.Normalize(0.5, 0.25)
EVERYTHING = [
    ops.RandomScale(),
    ops.RandomApply([ops.Pad(3, padding_mode="edge"), ops.RandomRotation(40, expand=True)]),
    ops.RandomResizedCrop(20),
    ops.RandomApply([ops.ColorJitter(0.4, 0.4, 0.4, 0.1), ops.RandomApply([ops.GaussianBlur(5)])]),
    ops.RandomAffine(10, (0.1, 0.1)),
    ops.RandomGrayscale(0.3),
    ops.RandomHorizontalFlip(),
    ops.RandAugment(),
    ops.TrivialAugmentWide(),
    ops.RandomChoice([ops.AutoAugment(), ops.AugMix(), ops.ThreeAugment(), ops.RandomEqualize()]),
    ops.RandomChoice(
        [ops.TimmAugment(config) for config in ("rand-mstd1-t3aw", "v0", "augmix", "augmix-b1")]
    ),
    ops.GaussianNoise(),
    ops.Cutout(4, 2, "random", p=0.5),
    ops.Standardize(),
    ops.RandomErasing(value="random"),
    ops.TimmErasing(mode="pixel", max_count=3),
    ops.RandomVerticalFlip(),
]


def test_a_result_depends_on_its_key_and_not_on_its_batch():
    cells = [encoded(picture(1 + 3 * row, 60 - 3 * row), ("JPEG", "PNG")[row % 2]) for row in range(20)]
    together = run(EVERYTHING, cells, keys=KEYS[:20])
    for row, cell in enumerate(cells):
        assert np.array_equal(run(EVERYTHING, [cell], keys=KEYS[row : row + 1])[0], together[row])
    assert not np.array_equal(run(EVERYTHING, cells, keys=KEYS[20:40]), together)


def test_a_bad_image_fails_alone():
    pending, dtype = plan(EVERYTHING, [b"not an image", CELL], [b"", b""])
    out = np.zeros((2, *pending.row_shape(1)), dtype)
    pending.write(out)
    assert list(pending.failed) == [0]
    assert out[1].any() and not out[0].any()


def test_draws_are_frozen():
    keys, sizes = KEYS[:2], np.array([[100, 200]] * 2)
    drawn = [
        words(KEYS[0], (5,)),
        jitter_draws(ops.ColorJitter(0.4), keys)[1],
        policy_draws(keys, 2, 31)[0],
        affine_draws(ops.RandomAffine(0, (0.5, 0.5)), sizes, keys)[1].astype(int),
        np.hstack(erased_boxes(ops.RandomErasing(p=1), sizes, keys)),
        run_one([ops.GaussianNoise()], np.full((1, 2, 3), 128, np.uint8)),
    ]
    assert [values.ravel().tolist() for values in drawn] == [
        [52805, 32427, 49815, 47284, 51454],
        [1, 0, 3, 2, 3, 0, 1, 2],
        [10, 7, 8, 11],
        [30, 5, 50, 40],
        [30, 68, 54, 77, 29, 99, 62, 91],
        [120, 121, 114, 135, 166, 141],
    ]


def test_jitter_is_even_over_its_ranges_and_orders():
    amounts, orders = jitter_draws(ops.ColorJitter(1.5, 0.4, (1, 2), 0.1), KEYS)
    expected = np.linspace([0, 0.6, 1, -0.1], [2.5, 1.4, 2, 0.1], 5)
    assert np.allclose(np.quantile(amounts, np.linspace(0, 1, 5), axis=0), expected, atol=0.05)
    assert np.allclose(np.unique(orders, axis=0, return_counts=True)[1], len(KEYS) / 24, rtol=0.25)


def test_affine_draws_are_even_and_independent():
    op = ops.RandomAffine(30, (0.1, 0.2), (0.5, 2), (0, 10, -20, 0))
    drawn = np.column_stack(affine_draws(op, np.tile([1000, 3000], (len(KEYS), 1)), KEYS))
    low, high = np.array([[-30, -300, -200, 0.5, 0, -20], [30, 300, 200, 2, 10, 0]])
    shares = np.linspace(0, 1, 5)
    assert np.allclose(np.quantile((drawn - low) / (high - low), shares, axis=0).T, shares, atol=0.03)
    assert np.allclose(np.corrcoef(drawn.T), np.eye(6), atol=0.05)


def test_policies_pick_evenly():
    for drawn, choices in zip(policy_draws(KEYS, 2, 31), (14, 2, 31), strict=True):
        assert np.allclose(np.unique(drawn, return_counts=True)[1], drawn.size / choices, rtol=0.2)


def test_random_scale_keeps_the_shape():
    sizes = plan([ops.RandomScale((0.5, 2))], [CELL] * 300)[0].sizes
    assert (sizes[:, 0].min(), sizes[:, 0].max()) == (12, 48)
    assert np.allclose(sizes[:, 1], sizes[:, 0] * 4 / 3, atol=1.2)


def test_noise_is_normal_and_white():
    noise = (run_one([ops.GaussianNoise(0, 0.1)], np.full((200, 200, 3), 128, np.uint8)) - 128.0).ravel()
    assert abs(noise.mean()) < 0.3
    assert noise.std() == pytest.approx(25.1, abs=0.3)
    assert np.mean((noise / noise.std()) ** 4) == pytest.approx(3.1, abs=0.15)
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.02


def test_random_apply_runs_all_of_its_ops_or_none():
    inner = [ops.Pad(2, 9), ops.Resize((24, 32)), ops.RandomGrayscale(1), ops.RandomVerticalFlip(1)]
    results = run([ops.RandomApply(inner, 0.3)], [CELL] * 400)
    applied = (results == run_one(inner, PIXELS)).all(axis=(1, 2, 3))
    assert applied.mean() == pytest.approx(0.3, abs=0.07)
    assert (results[~applied] == PIXELS).all()
    assert np.array_equal(run_one([ops.RandomApply([ops.RandomCrop(99)], 0)], PIXELS), PIXELS)


def test_passes_are_spent_only_on_images_that_an_op_changes(monkeypatch):
    rendered, render = [], kernel._kernel.render

    def counted(jobs, sources, out, succeeded, *pixel_format):
        rendered.append(len(succeeded))
        return render(jobs, sources, out, succeeded, *pixel_format)

    monkeypatch.setattr(kernel._kernel, "render", counted)
    edits = ops.RandomApply([ops.RandomGrayscale(1), ops.GaussianBlur(3), ops.ColorJitter(0.1)])
    results = run([edits, ops.RandomHorizontalFlip(1)], [CELL] * 40)
    untouched = (results == PIXELS[:, ::-1]).all(axis=(1, 2, 3)).sum()
    assert 0 < untouched < 40
    assert rendered == [untouched] + [1, 1] * (40 - untouched)


@pytest.mark.parametrize("color", ["rgb", "bgr"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_erasing_after_normalize_is_in_its_units_and_follows_flips(layout, color):
    flips, cells = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()], [CELL] * 20
    before = [ops.Pad(0), ops.RandomErasing(value=(0, 255, 51)), *flips, NORMALIZE]
    after = [NORMALIZE, ops.RandomErasing(value=(-2, 2, -1.2)), *flips]
    results = [run(chain, cells, layout=layout, color=color) for chain in (before, after)]
    assert np.allclose(*results, atol=1e-5)
    assert 0 < (results[1] == 2).any(axis=(1, 2, 3)).sum() < 20


@pytest.mark.parametrize(("first", "mean", "deviation"), [([NORMALIZE], 0, 1), ([], 127.5, 73.9)])
def test_random_values_suit_the_units(first, mean, deviation):
    noise = run_one([*first, ops.Cutout(400, value="random")], picture(100, 100))
    assert np.allclose([noise.mean(), noise.std()], [mean, deviation], atol=0.03 * deviation)


def test_cutout_is_clipped_at_the_edges():
    holes = (run([ops.Cutout((4, 6))], [encoded(np.ones((9, 9, 3), np.uint8), "raw")] * 400) == 0)[..., 0]
    assert set(holes.any(axis=2).sum(axis=1)) == {2, 3, 4}
    assert set(holes.any(axis=1).sum(axis=1)) == {3, 4, 5, 6}


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_standardize_gives_zero_mean_and_unit_deviation(color):
    plain, result = run_one([], PIXELS, color=color), run_one([ops.Standardize()], PIXELS, color=color)
    assert result.dtype == np.float32
    assert np.allclose(result, (plain - plain.mean()) / plain.std(), atol=1e-5)
    assert not run_one([ops.Standardize()], np.full_like(PIXELS, 77), color=color).any()
