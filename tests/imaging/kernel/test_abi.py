"""kernel.py and the C sources agree, and a change to what they agree on takes a new ABI number."""

import hashlib
import re
import runpy

import numpy as np
import pytest

from feedline_daemon.imaging import _kernel, kernel
from imaging.kernel.compiling import NATIVE, gcc

# Add an entry for each new number. Never edit one: builds with that number exist.
FINGERPRINTS = {
    1: "323f5a5a1d04db7f",
    2: "bb2c819c954b4313",
    3: "e682bdf142705152",
    4: "2cc8e71ae33e4042",
    5: "32fda6068731fc84",
    6: "17513e939e2355ed",
    7: "15d8141b1db3aa1e",
}

ENUMS = {
    **{f"COLOR_{name.upper()}": value for value, name in enumerate([*kernel._COLORS, "count"])},
    **{f"SAMPLE_{name.upper()}": value for value, name in enumerate([*kernel._DTYPES, "count"])},
    **{name: getattr(kernel, name) for name in ("BRIGHTNESS", "CONTRAST", "SATURATION", "HUE")},
    **{f"FILTER_{name.upper()}": value for value, name in enumerate([*kernel.FILTERS, "count"])},
    "JITTER_COUNT": 4,
}


def layout(job):
    """Each field's C type, name in C, offset and size."""
    return [
        (f"{field.base.name}_t", re.sub(r"^(box|window)_", r"\1.", name), offset, field.itemsize)
        for name, (field, offset) in job.fields.items()
    ]


def compile_against(job, folder):
    """Succeeds only if `Job` has exactly the fields of `job`, and the enums have the values of ENUMS."""
    claims = [f"sizeof(Job) == {job.itemsize}", *(f"{name} == {value}" for name, value in ENUMS.items())]
    for c_type, name, offset, size in layout(job):
        claims.append(f"offsetof(Job, {name}) == {offset} && sizeof job.{name} == {size}")
        claims.append(f"_Generic(job.{name}, {c_type}: 1, {c_type} *: 1, default: 0)")
    # A field that only C has may move no offset, but it leaves this initializer short.
    values = ", ".join("1" for name in job.names for _ in np.ndindex(job[name].shape))
    lines = ['#include "filters.h"', '#include "jitter.h"', '#include "render.h"', f"Job job = {{{values}}};"]
    lines += [f'_Static_assert({claim}, "kernel.py expects {claim}");' for claim in claims]
    (folder / "claims.c").write_text("\n".join(lines))
    return gcc("-fsyntax-only", "-Werror", "-Wno-missing-braces", folder / "claims.c")


def test_python_and_c_have_the_same_job_and_enums(tmp_path):
    result = compile_against(kernel.JOB, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_byte_that_only_c_has_is_noticed(tmp_path):
    header = (NATIVE / "render.h").read_text()
    (tmp_path / "render.h").write_text(header.replace("int64_t out_offset", "uint8_t x; int64_t out_offset"))
    assert "missing-field-initializers" in compile_against(kernel.JOB, tmp_path).stderr


def test_the_interface_changes_only_with_the_number():
    module = (NATIVE / "module.c").read_text()
    functions = re.findall(r'\{"(\w+)", py_', module)
    argument_formats = re.findall(r'PyArg_Parse[^"]*"([^"]*)"', module)
    interface = repr((layout(kernel.JOB), ENUMS, functions, argument_formats))
    fingerprint = hashlib.sha256(interface.encode()).hexdigest()[:16]
    assert max(FINGERPRINTS.items()) == (kernel.ABI, fingerprint), (
        f"raise ABI in kernel.py and module.c, and add it to FINGERPRINTS with {fingerprint!r}"
    )


@pytest.mark.parametrize("built", [None, kernel.ABI - 1, kernel.ABI + 1])
def test_a_stale_build_is_refused_on_import(monkeypatch, built):
    if built is None:
        monkeypatch.delattr(_kernel, "ABI")
    else:
        monkeypatch.setattr(_kernel, "ABI", built)
    with pytest.raises(ImportError, match=r"is stale.*setup\.py build_ext --inplace"):
        runpy.run_path(kernel.__file__, run_name=kernel.__name__)
