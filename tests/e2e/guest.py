"""Boots a kernel under qemu's software emulation and runs a shell script in it, as root."""

import json
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import CACHE

# By architecture: qemu's machine options, and the name of the kernel's console.
MACHINES = {
    "x86_64": (["-cpu", "max"], "ttyS0"),
    "aarch64": (["-M", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
}

QEMU_OPTIONS = "-accel tcg -smp 2 -m 1024 -nic none -nodefaults -display none -no-reboot"

# When init exits the kernel panics, and with panic=-1 and -no-reboot that ends qemu. The one serial
# line carries everything, so the kernel is kept from writing into the script's output.
INIT = """#!/bin/sh
export PATH=/bin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
cd /tmp
sh -e /script >stdout 2>stderr
status=$?
echo 1 >/proc/sys/kernel/printk
echo "@@@$status@@@"; cat stdout; echo "@@@"; cat stderr; echo "@@@"
stty -F /dev/console sane
"""


def kernels(architecture=None):
    """Every kernel in the cache. `make setup` puts the distribution's there."""
    return sorted((CACHE / "kernels" / (architecture or platform.machine())).glob("vmlinuz-*"))


class Guest:
    """A root file system that is filled from the host's, then booted.

    add_program() and add_python() ask the host about their files, so they suit its architecture
    only. For another, use add() to place a shell, mount, cat, stty and their libraries.
    """

    def __init__(self, directory, architecture=None):
        self.architecture = architecture or platform.machine()
        self.directory = directory
        self.root = directory / "root"
        for name in ("dev", "proc", "sys", "tmp"):
            (self.root / name).mkdir(parents=True)
        if self.architecture == platform.machine():
            for tool in ("sh", "mount", "cat", "stty"):
                self.add_program(shutil.which(tool), f"/bin/{tool}")

    def add(self, source, path=None, leave_out=()):
        """Copies a file or a tree to `path`, by default the one that it has on the host."""
        target = self.root / Path(path or source).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if Path(source).is_dir():
            ignore = shutil.ignore_patterns(*leave_out)
            shutil.copytree(source, target, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)

    def add_program(self, source, path=None):
        self.add(source, path)
        needed = subprocess.run(["ldd", source], capture_output=True, text=True, check=False)
        for library in re.findall(r"(/\S+) \(0x", needed.stdout):
            self.add(library)

    def add_python(self, python):
        """Adds an interpreter and its standard library, and returns its path in the guest."""
        query = "import json, sysconfig; print(json.dumps(sysconfig.get_path('stdlib')))"
        stdlib = json.loads(subprocess.check_output([python, "-c", query]))
        self.add(stdlib, leave_out=("test", "config-*", "*-packages", "idlelib", "ensurepip"))
        self.add_program(python.resolve())
        return python.resolve()

    def run(self, kernel, *commands):
        """Runs each command, a list of words, until one fails. Returns a CompletedProcess."""
        script = "\n".join(shlex.join(map(str, command)) for command in commands)
        (self.root / "script").write_text(script + "\n")
        (self.root / "init").write_text(INIT)
        (self.root / "init").chmod(0o755)
        initramfs = self.directory / "initramfs"
        with initramfs.open("wb") as archive:
            pack = "find . | cpio --quiet -o -H newc"
            subprocess.run(pack, shell=True, cwd=self.root, stdout=archive, check=True)

        machine, console = MACHINES[self.architecture]
        qemu = [f"qemu-system-{self.architecture}", *QEMU_OPTIONS.split(), *machine]
        qemu += ["-serial", "stdio", "-kernel", kernel, "-initrd", initramfs]
        qemu += ["-append", f"console={console} quiet panic=-1"]
        log = subprocess.check_output(
            qemu, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=200
        )
        parts = log.split("@@@")
        assert len(parts) == 5, f"the guest did not finish:\n{log}"
        return subprocess.CompletedProcess(script, int(parts[1]), *(p[1:] for p in parts[2:4]))
