"""Boots a kernel under qemu's software emulation and runs a shell script in it, as root."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import BINARY, CACHE, interpreter

# By architecture: qemu's machine options, and the name of the kernel's console. With ERMS or FSRM
# a guest copies memory with `rep movsb`, which qemu emulates a byte at a time.
MACHINES = {
    "x86_64": (["-cpu", "max,-erms,-fsrm"], "ttyS0"),
    "aarch64": (["-M", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
}

# With a thread for each CPU, qemu 7.2 can hang a guest whose kernel patches its own code, as it
# does to turn a tracepoint on or off. That happens with no BPF program loaded, too.
QEMU_OPTIONS = (
    "-accel tcg,thread=single -smp 2 -m 1024 -nic none -nodefaults -display none -no-reboot"
)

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


ARM64_ROOT = CACHE / "arm64"

# `make test-kernels` sets this.
ALL_KERNELS = os.environ.get("KERNELS") == "all"


def oldest(architecture=None):
    """Debian 11's Linux 5.10."""
    (kernel,) = CACHE.glob(f"kernels/{architecture or platform.machine()}/older/vmlinuz-*")
    return kernel


def kernels(architecture=None):
    """The distribution's kernel and any put beside it; with KERNELS=all, the others too."""
    architecture = architecture or platform.machine()
    directory = CACHE / "kernels" / architecture
    found = set(directory.glob("vmlinuz-*"))
    if architecture != platform.machine():
        found.update(ARM64_ROOT.glob("boot/vmlinuz-*"))
    if ALL_KERNELS:
        newer = list(directory.glob("newer/vmlinuz-*"))
        assert newer, "run `scripts/setup.sh all_kernels`"
        found.update(newer, [oldest(architecture)])
    return sorted(found, key=lambda kernel: kernel.name)


def matrix():
    """kernels(), and with KERNELS=all those of arm64 as well. They suit guest_with_python()."""
    return list(dict.fromkeys(kernels() + (kernels("aarch64") if ALL_KERNELS else [])))


def skips_programs(kernel):
    """Whether it can preempt a tracepoint's program, as Linux does from 7.0."""
    major = re.match(r"vmlinuz-(\d+)\.", kernel.name)
    return bool(major) and int(major[1]) >= 7


def guest_with_python(directory, kernel):
    """A guest for that kernel's CPU, with pybpfprof and the distribution's python3 on its PATH."""
    if kernel in (*kernels(), oldest()):
        guest = Guest(directory)
        guest.add_program(BINARY, "/bin/pybpfprof")
        (guest.root / "bin/python3").symlink_to(guest.add_python(interpreter("system")))
        for module in guest.root.glob("usr/lib/python3*/lib-dynload/_ctypes.*"):
            guest.add_program(Path("/", module.relative_to(guest.root)))
        return guest
    guest = Guest(directory, "aarch64")
    for libraries in ("lib", "usr/lib"):
        unused = ("*.a", "*.so.conf", "gconv", "*-ssl")
        guest.add(ARM64_ROOT / libraries, f"/{libraries}", leave_out=unused)
    for tool in ("sh", "mount", "cat", "stty", "echo"):
        guest.add(next(ARM64_ROOT.glob("**/bin/busybox")), f"/bin/{tool}")
    guest.add(ARM64_ROOT / "usr/bin/python3", "/usr/bin/python3")
    guest.add(BINARY.parent / "arm64/pybpfprof", "/bin/pybpfprof")
    return guest


class Guest:
    """A root file system that is filled from the host's, then booted.

    add_program() and add_python() ask the host about their files, so they suit its architecture
    only. For another, use add() to place a shell, mount, cat, stty and their libraries.
    """

    def __init__(self, directory, architecture=None):
        self.architecture = architecture or platform.machine()
        self.machine, self.console = MACHINES[self.architecture]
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
        unused = ("test", "config-*", "*-packages", "idlelib", "ensurepip", "lib2to3", "pydoc_data")
        self.add(stdlib, leave_out=unused)
        self.add_program(python.resolve())
        return python.resolve()

    def run(self, kernel, *commands, seconds=200):
        """Runs each command, a list of words, until one fails. Returns a CompletedProcess."""
        script = "\n".join(shlex.join(map(str, command)) for command in commands)
        (self.root / "script").write_text(script + "\n")
        (self.root / "init").write_text(INIT)
        (self.root / "init").chmod(0o755)
        return self.boot(kernel, "/init", seconds)

    def boot(self, kernel, init, seconds=200):
        """`init` must print a status and two outputs as INIT does, and end the guest."""
        initramfs = self.directory / "initramfs"
        with initramfs.open("wb") as archive:
            pack = "find . | cpio --quiet -o -H newc"
            subprocess.run(pack, shell=True, cwd=self.root, stdout=archive, check=True)

        qemu = [f"qemu-system-{self.architecture}", *QEMU_OPTIONS.split(), *self.machine]
        qemu += ["-serial", "stdio", "-kernel", kernel, "-initrd", initramfs]
        # On a busy host the timer can be late enough for the kernel to take it for broken.
        qemu += ["-append", f"console={self.console} quiet no_timer_check panic=-1 rdinit={init}"]
        log = subprocess.check_output(
            qemu, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=seconds
        )
        parts = log.split("@@@")
        assert len(parts) == 5, f"the guest did not finish:\n{log}"
        return subprocess.CompletedProcess(init, int(parts[1]), *(p[1:] for p in parts[2:4]))
