"""Reads the `jsonl` and `raw` outputs."""

import json
from collections import Counter, defaultdict


class Profile:
    """The events of a `jsonl` output, and what the run that wrote it printed."""

    def __init__(self, text, stdout="", stderr=""):
        self.events = defaultdict(list)
        for line in text.split("\n"):
            if line:
                event = json.loads(line)
                self.events[event["type"]].append(event)
        (self.start,) = self.events["start"]
        (self.end,) = self.events["end"]
        self.samples = self.events["sample"]
        self.stdout = stdout
        self.stderr = stderr

    @property
    def ticks(self):
        """Every tick that hit the target, whether it became a sample or not."""
        return self.end["samples"] + sum(self.end["lost"].values())

    @property
    def delivered_ticks(self):
        """Without those that the kernel skipped, as it does while a hypervisor holds up a CPU."""
        return self.ticks - self.end["lost"]["skipped_by_kernel"]

    @property
    def truth(self):
        """What the workload measured of itself: the JSON on its last line of output."""
        return json.loads(self.stdout.splitlines()[-1])

    def under(self, name):
        """The samples that have a frame called `name`."""
        return [sample for sample in self.samples if name in names(sample)]


def names(sample):
    """The names of a sample's frames, root first."""
    return [frame["name"] for frame in sample["stack"]]


def io_calls(samples):
    """The waits in calls that give up the GIL. Any line at all can wait for a page of memory."""
    return [sample for sample in samples if sample["state"] == "io_wait" and not sample["gil"]]


def total_ns(events):
    return sum(event["duration_ns"] for event in events)


def net_bytes(samples):
    return sum(sample["bytes"] for sample in samples)


def parse_folded(text):
    """Counts of samples by stack; a stack is a tuple of frames as written, root first."""
    counts = Counter()
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        counts[tuple(stack.split(";"))] += int(count)
    return counts
