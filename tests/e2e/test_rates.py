"""The lowest and the highest rate in the formats for people. test_faults.py has the others."""

import re

import pytest

import harness
from records import block, recording, sample


@pytest.mark.parametrize("rate", [1, 20_000])
def test_seconds_of_samples_are_as_many_seconds_at_any_rate(tmp_path, rate):
    period_ns = 10**9 // rate
    source, copy, graph = (tmp_path / name for name in ("a.pybpf", "b.pybpf", "a.svg"))
    # A recording comes with a first sample, of 10 ms.
    ticks = sample(weight=period_ns, after_ns=period_ns) * 3 * rate
    source.write_bytes(recording(block(ticks), period_ns=period_ns))
    harness.run("report", source, "-o", copy, "-o", graph)
    for path in (source, copy):
        assert re.search(r" 100\.0% +3\.01 s +work ", harness.run("report", path).stdout)
    count = int(re.search(r'data-count="(\d+)"', graph.read_text())[1])
    assert count == round(3.01 * rate)
