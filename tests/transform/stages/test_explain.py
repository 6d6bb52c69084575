import re
import time

from feedline import ops
from support import AUGMENT


def slow(image):
    time.sleep(0.02)
    return image


def test_it_lists_each_step_where_it_runs_and_consumes_nothing(private):
    shared = [ops.Resize(40), ops.RandomApply([ops.RandomVerticalFlip(1), lambda image: image], 0.25)]
    stream = private.stream(
        "named", batch_size=4, transform=shared, views={"a": [AUGMENT] * 2, "b": [[slow]]}
    )
    assert repr(stream.explain()).splitlines() == [
        "The stream of 'named' runs these steps:",
        "  native: Resize(size=40)",
        "  native: RandomApply(p=0.25)",
        "    native: RandomVerticalFlip(p=1.0)",
        "    Python: '<lambda>'",
        "  for 2 views of 'a':",
        "    native: RandomResizedCrop(size=(32, 32))",
        "    native: RandomHorizontalFlip()",
        "  for 1 view of 'b':",
        "    Python: 'slow'",
        "None of the 4 samples so far missed the fast path.",
    ]
    assert stream.state_dict()["step"] == stream.epoch == 0


def test_it_counts_the_records_that_miss_the_fast_path_by_cause(private):
    stream = private.stream("mixed", batch_size=4)
    assert len([*stream, *stream]) == 4
    _, total, *causes = stream.explain().splitlines()
    assert total.startswith("In 16 samples") and len(causes) == 2
    assert causes[0].startswith("  2, such as record 3: a PNG is decoded whole")
    assert causes[1].startswith("  2, such as record 6: a JPEG that is CMYK, unusually sampled")


def test_a_step_that_costs_most_of_the_time_is_logged_once(private, caplog):
    list(private.stream("named", batch_size=7, transform=AUGMENT))
    stream = private.stream("named", batch_size=7, transform=[slow, *AUGMENT, lambda image: image])
    stream.explain()
    assert not caplog.messages and len([*stream, *stream]) == 6
    (line,) = caplog.messages
    assert re.match(r"the Python step 'slow' takes \d+% of the decoders' time for 'named'", line)
    slow_share, other_share = map(int, re.findall(r"(\d+)% of the decoders' time", stream.explain()))
    assert other_share < 50 < slow_share <= 100


def test_a_users_names_stay_text(private):
    def step(image):
        return image

    step.__name__ = name = "%s {0}\n  native: \x1b[2J"
    text = private.stream("named", batch_size=2, views={name: [[step]]}).explain()
    assert text.count(repr(name)) == 2 and len(text.splitlines()) == 4 and "\x1b" not in text
