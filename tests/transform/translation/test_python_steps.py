"""What is not translated runs in Python, on what a Compose would give it, and the rest stays native."""

import importlib

import numpy as np
import pytest
import timm.data.transforms as timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import functional, v2

import feedline
from feedline import UsageError, ops
from feedline.ops.chains import checked
from transform.translation.comparison import FORMS, MEAN, PIXELS, STD, TO_FLOATS, calls, error_of, ours

CROP, TO_TENSOR, NORMALIZE = v1.CenterCrop(40), v1.ToTensor(), v1.Normalize(MEAN, STD)
GRAY = PIXELS[..., [0, 0, 0]]  # whose luma needs no rounding


def shape_of(steps):
    return " ".join(type(op).__name__ for op in checked(steps))


class Narrower(v1.CenterCrop):
    def forward(self, image):
        return functional.center_crop(image, 5)


def hooked():
    step = v2.CenterCrop(9)
    step.register_forward_hook(lambda module, given, result: ImageOps.invert(result))
    return step


def patched():
    step = v1.CenterCrop(9)
    step.forward = ImageOps.invert
    return step


def with_policies(policies):
    step = v1.AutoAugment()
    step.policies = policies
    return step


def stacked(crops):
    return torch.stack([TO_TENSOR(crop) for crop in crops])


def nested(depth):
    return v1.RandomApply([nested(depth - 1)], 1) if depth else CROP


# The steps, the ops that they become, and a part of the first Call's reason.
ROWS = [
    ([Narrower(9), TO_TENSOR], "Call Normalize", "subclass of CenterCrop"),
    ([type("Blur", (v1.RandomApply,), {})([CROP], 1)], "Call", "subclass of RandomApply"),
    ([hooked()], "Call", "hook"),
    ([patched()], "Call", "replaced method"),
    ([type("CenterCrop", (Narrower,), {"__module__": CROP.__module__})(9)], "Call", "replaced"),
    ([CROP, v2.Pad(-2), TO_TENSOR], "CenterCrop Call Normalize", "padding"),
    ([v1.RandomRotation((9, 9), expand=True, center=[3, 4])], "Call", "expand and a center"),
    ([CROP, v1.FiveCrop(8), v1.Lambda(stacked), NORMALIZE], "CenterCrop Call", "no such op"),
    ([lambda image: image.convert("RGB"), CROP, TO_TENSOR, NORMALIZE], "Call CenterCrop Normalize", ""),
    ([lambda image: image.convert("RGBA"), CROP, TO_TENSOR], "Call CenterCrop Normalize", ""),
    ([lambda image: image.convert("L"), TO_TENSOR, v1.Normalize(0.5, 0.5)], "Call Normalize", ""),
    ([functional.to_tensor, CROP, NORMALIZE], "Call CenterCrop Call", ""),
    ([np.array, v1.ToPILImage(), CROP], "Call CenterCrop", ""),
    ([np.array, TO_TENSOR], "Call Normalize", ""),
    ([CROP, np.array], "CenterCrop Call", ""),
    ([v1.PILToTensor(), lambda planes: planes / 255, NORMALIZE], "Call", "takes floats"),
    ([v2.ToImage(), v2.Lambda(torch.flipud), CROP, TO_FLOATS], "Call CenterCrop Normalize", "no such op"),
    ([CROP, TO_TENSOR, lambda planes: planes * 2, v1.Pad(1), NORMALIZE], "CenterCrop Normalize Call", ""),
    ([v1.RandomApply([ImageOps.invert, CROP], 1), TO_TENSOR], "RandomApply Normalize", ""),
    (
        [v1.RandomChoice([functional.to_tensor]), v1.RandomCrop((60, 83)), NORMALIZE],
        "RandomChoice RandomCrop Call",
        "",
    ),
    ([TO_TENSOR, v1.RandomApply([torch.neg], 1)], "Normalize Call", "neg"),
    ([v1.RandomApply([TO_TENSOR], 1), NORMALIZE], "Call", "depends on the draw"),
    ([v1.RandomOrder([CROP] * 4)], "Call", "more than 3"),
    ([v1.RandomChoice([CROP] * 70)], "Call", "too many"),
    ([nested(5)], "Call", "too deep"),
    ([TO_TENSOR, v1.Normalize(-1, 2)], "Normalize Call", "outside the range"),
    ([TO_TENSOR, v1.Pad(1, fill=-1)], "Normalize Call", "fill"),
    ([TO_TENSOR, NORMALIZE, v1.CenterCrop(70)], "Normalize Call", "mean colour"),
    (
        [TO_TENSOR, v1.RandomErasing(0, value=0.5), NORMALIZE],
        "Normalize RandomErasing Call",
        "needs the floats",
    ),
    ([v1.PILToTensor(), v1.RandomErasing(0, value="random")], "Call", "not levels"),
    ([v2.ToImage(), v2.ToDtype(torch.float64, scale=True)], "Call", "float64"),
    ([v1.Grayscale(), v2.RGB(), TO_TENSOR, NORMALIZE], "Grayscale Call Normalize Call", "one channel"),
    ([v1.Grayscale(), v1.Grayscale(3), CROP], "Grayscale Call CenterCrop", "one channel"),
    ([v1.Grayscale(), ImageOps.invert, TO_TENSOR], "Grayscale Call Normalize", ""),
    ([v1.Grayscale(), TO_TENSOR, v2.Normalize(MEAN, STD)], "Grayscale Normalize Call", "one channel"),
    ([v1.RandomApply([v1.Grayscale()], 1), TO_TENSOR], "Call Normalize", "depends on the draw"),
    ([with_policies([(("Invert", 1, None), ("Invert", 0, None))])], "Call", "edited"),
    ([timm.ToNumpy(), torch.from_numpy], "Call", "numpy array"),
]


@pytest.mark.parametrize(("steps", "shape", "reason"), ROWS)
def test_python_steps_give_what_the_compose_gives(steps, shape, reason):
    assert shape_of(steps) == shape
    assert reason in calls(steps)[0].reason
    assert error_of(steps, GRAY if "Grayscale" in shape else PIXELS).max() < 1e-5
    assert checked(made := checked(steps)) == made


def test_a_class_whose_method_was_replaced_is_not_translated(monkeypatch):
    monkeypatch.setattr(v1.CenterCrop, "forward", Narrower.forward)
    assert ours([CROP])[0].shape == (3, 5, 5)


@pytest.mark.parametrize(
    ("form", "kind", "dtype", "largest"),
    [
        ("pillow", Image.Image, "uint8", 255),
        ("uint8", torch.Tensor, "uint8", 255),
        ("unit", tv_tensors.Image, "float32", 1),
        ("unscaled", torch.Tensor, "float32", 255),
        ("normalized", torch.Tensor, "float32", 2.64),
    ],
)
def test_a_function_gets_what_a_compose_would_give_it(form, kind, dtype, largest):
    seen = []
    ours([*FORMS[form][0], lambda given: seen.append(given) or given])
    assert (type(seen[0]), np.asarray(seen[0]).dtype) == (kind, dtype)
    assert np.asarray(seen[0]).max() == pytest.approx(largest)


def test_later_steps_that_work_in_place_count_once_though_an_import_repeats_them(tmp_path, monkeypatch):
    def double(planes):
        importlib.import_module("imported_late")
        return planes.mul_(2)

    (tmp_path / "imported_late.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert (ours([lambda image: torch.ones(3, 4, 4), v1.CenterCrop(2), double])[0] == 2).all()


def test_only_mixing_and_field_ops_may_follow_the_last_step():
    (call,) = calls([TO_TENSOR, torch.neg, ops.Captions(), NORMALIZE, v2.MixUp()])
    assert (call.name, call.is_last) == ("neg, Normalize", True)


def test_a_shared_daemon_names_the_step_its_reason_and_the_way_out(feed):
    with pytest.raises(UsageError, match=r"(?s)FiveCrop.*no such op.*feedline.local\(\)"):
        feed.stream("n8", batch_size=2, transform=v1.FiveCrop(8))


def test_python_steps_run_under_local_between_native_ones(datasets):
    class TwoViews:
        def __call__(self, image):
            return [whole(image), whole(ImageOps.invert(image))]

    whole = v1.Compose([lambda image: image.convert("RGB"), CROP, ImageOps.mirror, TO_TENSOR, NORMALIZE])
    with feedline.local({"photos": datasets["n3"]}, decoders=1) as feed:
        plain, mixed, views = (
            next(iter(feed.stream("photos", batch_size=3, shuffle=False, transform=each)))
            for each in (None, whole, TwoViews())
        )
        for row, planes in enumerate(plain["image"]):
            first, second = TwoViews()(Image.fromarray(planes.transpose(1, 2, 0)))
            assert np.allclose(mixed["image"][row], first, atol=1e-6)
            assert np.array_equal(views["image.1"][row], second)
        for step, is_missed in ((ImageOps.mirror, False), (ImageOps.grayscale, True)):
            explained = feed.stream("photos", batch_size=3, transform=[step, CROP]).explain()
            assert ("3, such as record 0: a Python step changed" in explained) == is_missed
