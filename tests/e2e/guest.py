"""A QEMU guest that boots on first use, has no network, and runs one job after another."""

import atexit
import io
import lzma
import re
import shutil
import socket
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path

import debian
import harness

QEMU = {
    "amd64": (["qemu-system-x86_64", "-M", "q35", "-cpu", "qemu64"], "ttyS0"),
    "arm64": (["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off"],
              "ttyAMA0"),
}
DRIVERS = ["virtio_pci", "virtio_console", "virtio_blk"]
DEBUG_DISK_DRIVERS = ["crc32c_generic", "ext4"]


def cpio(entries):
    """An initramfs of (name, mode, contents)."""
    archive = bytearray()
    for inode, (name, mode, contents) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = [inode, mode, 0, 0, 1, 0, len(contents), 0, 0, 0, 0, len(name) + 1, 0]
        archive += b"070701" + b"".join(b"%08x" % field for field in fields)
        for part in (name.encode() + b"\0", contents):
            archive += part
            archive += bytes(-len(archive) % 4)
    return archive


def modules_in_order(kernel, names, found=None):
    """The contents of the modules, each after those that it needs."""
    found = {} if found is None else found
    for name in names:
        path = kernel.module(name.replace("-", "_"))
        if path and name not in found:
            contents = path.read_bytes()
            contents = lzma.decompress(contents) if path.suffix == ".xz" else contents
            needs = re.search(rb"\0depends=([^\0]*)", contents)[1].decode()
            modules_in_order(kernel, filter(None, needs.split(",")), found)
            found[name] = contents
    return found


class Guest:
    def __init__(self, kernel, debug_disk):
        self.kernel = kernel
        self.debug_disk = debug_disk
        self.process = None
        self.uploaded = {}

    def initramfs(self):
        busybox = debian.root_with(self.kernel.architecture, "busybox-static") / "bin/busybox"
        drivers = DRIVERS + (DEBUG_DISK_DRIVERS if self.debug_disk else [])
        files = {"init": Path(__file__).with_name("guest-init.sh").read_bytes(),
                 "bin/busybox": busybox.read_bytes()}
        for number, (name, module) in enumerate(modules_in_order(self.kernel, drivers).items()):
            files[f"modules/{number:02}-{name}.ko"] = module
        folders = ["bin", "dev", "modules", "proc", "sys", "tmp"]
        return cpio([*((name, stat.S_IFDIR | 0o755, b"") for name in folders),
                     *((name, stat.S_IFREG | 0o755, data) for name, data in files.items())])

    def boot(self):
        qemu, console = QEMU[self.kernel.architecture]
        harness.require_tool(qemu[0])
        self.folder = Path(tempfile.mkdtemp(prefix="dwarftap-guest-"))
        (self.folder / "initramfs").write_bytes(self.initramfs())
        self.socket, theirs = socket.socketpair()
        # With a thread for each CPU, QEMU can run code that the other has just patched, such as
        # the kernel's own temporary breakpoints, and the guest then panics.
        command = [*qemu, "-accel", "tcg,thread=single", "-m", "2048", "-smp", "2",
                   "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
                   "-serial", f"file:{self.folder}/console",
                   "-chardev", f"socket,id=jobs,fd={theirs.fileno()}",
                   "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=jobs",
                   "-kernel", self.kernel.image(), "-initrd", self.folder / "initramfs",
                   "-append", f"console={console} quiet panic=-1 cryptomgr.notests no_timer_check"]
        if self.debug_disk:
            command += ["-drive",
                        f"file={self.kernel.debug_disk()},if=virtio,format=raw,readonly=on"]
        with theirs:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL,
                                            pass_fds=[theirs.fileno()])
        atexit.register(self.stop)
        self.socket.settimeout(harness.TIMEOUT)
        self.replies = self.socket.makefile("rb")
        self.reply_line()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.replies.close()
            self.socket.close()
            shutil.rmtree(self.folder)
            self.process, self.uploaded = None, {}

    def reply_line(self):
        """A guest that has hung or died is stopped, so that the next job gets a new one."""
        try:
            line = self.replies.readline()
        except OSError:
            line = b""
        if not line:
            log = self.folder / "console"
            console = log.read_text(errors="replace") if log.exists() else ""
            self.stop()
            raise AssertionError(f"the guest does not answer; its console ends:\n{console[-4000:]}")
        return line

    def job(self, script, files):
        """Runs a script after copying {path in the guest: file here}. Gives status, out, err."""
        if not self.process:
            self.boot()
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", dereference=True,
                          format=tarfile.GNU_FORMAT) as archive:
            for name, path in files.items():
                version = (path, path.stat().st_mtime_ns)
                if self.uploaded.get(name) != version:
                    archive.add(path, str(name).lstrip("/"))
                    self.uploaded[name] = version
            entry = tarfile.TarInfo("job/script")
            entry.size = len(script.encode())
            archive.addfile(entry, io.BytesIO(script.encode()))
        self.socket.sendall(b"%d\n" % buffer.tell() + buffer.getvalue())
        status, *sizes = map(int, self.reply_line().split())
        return status, *(self.replies.read(size).decode(errors="replace") for size in sizes)
