"""Published recipes, as people write them, are wholly native."""

import pytest
import timm.data
import torch
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

from feedline import UsageError, ops
from feedline.ops.chains import checked
from feedline.ops.wire import from_wire, to_wire
from feedline.protocol.spec import Spec
from support import digests, start_python
from transform.translation.comparison import MEAN, STD, TO_FLOATS, calls, error_of, ours, theirs

FINISH = v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)])
NORMALIZE = ops.Normalize(MEAN, STD)


def dino_view(size, scale, *last):
    jitter = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    crop = v1.Compose(
        [v1.RandomResizedCrop(size, scale, interpolation=Mode.BICUBIC), v1.RandomHorizontalFlip()]
    )
    blur = v1.RandomApply([v1.GaussianBlur(9)], 0.5)
    return v1.Compose([crop, v1.Compose([jitter, v1.RandomGrayscale(0.2)]), blur, *last, FINISH])


def training(**options):
    return timm.data.create_transform(32, is_training=True, **options)


RANDOM = {
    "torchvision's V2 recipe": v2.Compose(
        [
            *(v2.PILToTensor(), v2.RandomResizedCrop(32), v2.RandomHorizontalFlip()),
            v2.TrivialAugmentWide(interpolation=Mode.BILINEAR),
            *(TO_FLOATS, v2.Normalize(MEAN, STD), v2.RandomErasing(0.1), v2.ToPureTensor()),
        ]
    ),
    "CIFAR": v1.Compose([v1.RandomCrop(32, 4), v1.RandomHorizontalFlip(), v1.AutoAugment(), FINISH]),
    "MAE": v1.Compose(
        [v1.RandomResizedCrop(32, (0.2, 1), interpolation=3), v1.RandomHorizontalFlip(), FINISH]
    ),
    "DINOv2": dino_view(32, (0.32, 1), v1.RandomSolarize(128, 0.2)),
    "DeiT": training(
        auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    ),
    "timm": training(vflip=0.1, color_jitter_prob=0.8, grayscale_prob=0.2, gaussian_blur_prob=0.1),
    "timm, rkrc": training(train_crop_mode="rkrc", interpolation="random"),
    "timm, rkrr": training(train_crop_mode="rkrr", use_prefetcher=True),
}
FIXED = {
    "torchvision's weights": models.ResNet50_Weights.DEFAULT.transforms(),
    "torchvision's bicubic weights": models.EfficientNet_B0_Weights.DEFAULT.transforms(),
    "CLIP": v1.Compose([v1.Resize(32, Mode.BICUBIC), v1.CenterCrop(32), v2.RGB(), FINISH]),
    "timm, no_aug": training(no_aug=True, interpolation="random"),
    "timm, oblong": timm.data.create_transform((3, 32, 48)),
    "timm, trimmed": timm.data.create_transform(32, crop_border_pixels=3, use_prefetcher=True),
    **{
        f"timm, {mode}": timm.data.create_transform(32, crop_mode=mode, interpolation="bicubic")
        for mode in ("center", "squash", "border")
    },
}


@pytest.mark.parametrize("name", RANDOM | FIXED)
def test_a_recipe_is_native_and_translated_once(name):
    recipe = (RANDOM | FIXED)[name]
    assert not calls(recipe)
    made = checked(recipe)
    assert checked(made) == from_wire(to_wire(made)) == made
    (mine,), (original,) = ours(recipe), theirs(recipe)
    assert (mine.shape, mine.dtype) == (original.shape, original.dtype)
    if name in FIXED:
        assert error_of(recipe).max() <= 2 / (1 if mine.dtype == "uint8" else 255 * min(STD)) + 1e-5


def test_a_compose_gives_the_batches_of_its_ops(feed):
    compose = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), FINISH])
    listed = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip(), NORMALIZE]
    first, second = (
        digests(feed.stream("n101", batch_size=16, transform=each)) for each in (compose, listed)
    )
    assert first == second


def test_views_are_translated_and_go_on_from_the_transform():
    views = {"local": [dino_view(16, (0.05, 0.32))] * 8}
    assert not any(map(calls, Spec(batch_size=1, views=views).named_views["local"]))
    spec = Spec(batch_size=1, transform=v2.ToImage(), views={"both": [[TO_FLOATS], [TO_FLOATS, abs]]})
    first, second = spec.named_views["both"]
    assert first == (ops.Normalize(0, 1),)
    assert second[-1].takes == "tv_tensor"


OURS = [
    ops.Captions(),
    ops.RandomChoice([ops.Pad(1), ops.RandomApply([ops.Pad(2)], 1)], [1, 2]),
    NORMALIZE,
    ops.RandomApply([ops.RandomHorizontalFlip(), ops.Cutout(2)]),
    ops.RandomChoice([ops.MixUp()]),
]
SMOOTHED = {"num_classes": 7, "label_smoothing": 0.1, "partner": "opposite"}
EITHER = ops.RandomChoice([ops.MixUp(0.8, **SMOOTHED), ops.CutMix(1, **SMOOTHED)], [0.75, 0.25])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (OURS, OURS),
        ([v1.ToPILImage(), v1.ToTensor(), ops.Pad(1, 200), NORMALIZE], [ops.Pad(1, 200), NORMALIZE]),
        (
            [FINISH, ops.Cutout(2), v2.RandomVerticalFlip()],
            [NORMALIZE, ops.Cutout(2), ops.RandomVerticalFlip()],
        ),
        (
            [ops.RandomApply([v1.Compose([v1.Pad(1), v2.Pad(2)])])],
            [ops.RandomApply([ops.Pad(1), ops.Pad(2)])],
        ),
        ([FINISH, v2.MixUp(alpha=0.2, num_classes=7)], [NORMALIZE, ops.MixUp(0.2, 7)]),
        (
            [FINISH, v2.RandomChoice([v2.CutMix(), v2.MixUp()])],
            [NORMALIZE, ops.RandomChoice([ops.CutMix(), ops.MixUp()], [0.5, 0.5])],
        ),
        (
            [FINISH, v2.RandomApply(torch.nn.ModuleList([v2.CutMix()]))],
            [NORMALIZE, ops.RandomApply([ops.CutMix()])],
        ),
        ([timm.data.Mixup(0.8, num_classes=7)], [ops.MixUp(0.8, **SMOOTHED)]),
        ([timm.data.Mixup(0, 1, num_classes=7)], [ops.CutMix(1, **SMOOTHED)]),
        ([timm.data.Mixup(0.8, 1, None, 0.6, 0.25, num_classes=7)], [ops.RandomApply([EITHER], 0.6)]),
    ],
)
def test_steps_become_these_ops(steps, expected):
    assert checked(steps) == tuple(expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([v1.Normalize(MEAN, STD)], "Normalize: .*Pillow image.*put ToTensor before"),
        ([TO_FLOATS, v2.Normalize(MEAN, STD), v2.ToImage()], "Pillow image"),
        ([v2.ToImage(), v2.Normalize(MEAN, STD)], "uint8.*ToDtype"),
        ([v1.ToTensor(), v1.ToTensor()], "leave it out"),
        ([v1.ConvertImageDtype(torch.float32), v1.ToTensor()], "takes a tensor"),
        (models.ResNet18_Weights.DEFAULT.transforms, r"write weights.transforms\(\)"),
        ([v1.RandomErasing()], "after ToTensor"),
        ([v2.GaussianNoise()], "takes a tensor"),
        ([v1.ToTensor(), v2.RandomSolarize(128)], "threshold"),
        ([v1.ToTensor], r"write ToTensor\(...\)"),
        ([FINISH, ops.Pad(1)], "before Normalize"),
        ([ops.RandomApply([v1.ToTensor()])], "depends on the draw"),
        ([v1.RandomOrder([ops.Pad(1)] * 4)], "cannot call the feedline.ops"),
        ([v2.MixUp(), v1.Pad(1)], "comes last"),
        ([v2.MixUp(labels_getter=lambda batch: batch[1])], "labels_getter.*training loop"),
        ([v2.RandomChoice([v2.MixUp(), v2.Pad(1)])], "training loop"),
        ([timm.data.Mixup(mode="elem")], "'elem'.*training loop"),
        ([timm.data.Mixup(cutmix_minmax=(0.2, 0.8))], "cutmix_minmax"),
        ([timm.data.Mixup(cutmix_alpha=1, correct_lam=False)], "correct_lam"),
        ([timm.data.FastCollateMixup()], "subclass of Mixup"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(steps, message):
    with pytest.raises(UsageError, match=message):
        checked(steps)


def test_translation_imports_no_library():
    program = """if True:
        import sys
        from feedline.ops.chains import checked
        assert len(checked([abs])) == 1
        assert not {"torch", "torchvision", "timm", "PIL"} & set(sys.modules)
    """
    assert start_python(program).wait() == 0
