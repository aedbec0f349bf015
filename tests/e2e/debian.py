"""Debian's kernels and foreign libraries, unpacked into the cache. Nothing is installed."""

import fcntl
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import harness

CACHE = Path(os.environ.get("DWARFTAP_GUEST_CACHE", harness.ROOT / ".cache" / "debian"))

# The modules whose debug files are kept beside vmlinux.
DEBUGGED_MODULES = ["brd"]


def made_once(name, make):
    """The folder that make(folder) fills, made once however many processes ask for it."""
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            **options)
    if result.returncode:
        raise RuntimeError(f"{result.args} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


class Archive:
    """The system's package sources, seen from an empty machine of some architecture."""

    def __init__(self, architecture, state):
        self.state = state / "apt"
        self.downloads = self.state / "archives"
        (self.state / "lists" / "partial").mkdir(parents=True)
        (self.downloads / "partial").mkdir(parents=True)
        (self.state / "status").touch()
        settings = {"APT::Architecture": architecture, "APT::Architectures": architecture,
                    "Dir::State": self.state, "Dir::State::status": self.state / "status",
                    "Dir::Cache": self.state, "APT::Sandbox::User": "root",
                    "Acquire::Retries": 3, "Acquire::Languages": "none"}
        self.options = [f"-o{key}={value}" for key, value in settings.items()]

    def __enter__(self):
        # One unreachable source among the system's must not stop the others from serving.
        subprocess.run(["apt-get", *self.options, "update"], capture_output=True)
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.state)

    def versioned_name(self, meta_package):
        lines = run("apt-cache", *self.options, "depends", meta_package).splitlines()
        return next(line.split()[1] for line in lines if "Depends: linux-image" in line)

    def download(self, package):
        run("apt-get", *self.options, "download", package, cwd=self.downloads)
        return next(self.downloads.glob(f"{package}_*.deb"))

    def download_with_dependencies(self, packages):
        run("apt-get", *self.options, "install", "--download-only", "--no-install-recommends",
            "-y", *packages)
        return sorted(self.downloads.glob("*.deb"))


@dataclass(frozen=True)
class Kernel:
    architecture: str
    meta_package: str

    def files(self):
        """The unpacked image package."""
        def make(folder):
            with Archive(self.architecture, folder) as archive:
                package = archive.download(archive.versioned_name(self.meta_package))
                run("dpkg-deb", "-x", package, folder)
        return made_once(self.meta_package, make)

    def image(self):
        return next(self.files().glob("boot/vmlinuz-*"))

    def release(self):
        return self.image().name.removeprefix("vmlinuz-")

    def module(self, name):
        """A module's file, which may be compressed; None if it is built in or absent."""
        pattern = name.replace("_", "[-_]") + ".ko*"
        return next(self.files().glob(f"**/modules/*/kernel/**/{pattern}"), None)

    def debug_directory(self):
        """What would be /usr/lib/debug, with vmlinux and DEBUGGED_MODULES."""
        def make(folder):
            with Archive(self.architecture, folder) as archive:
                package = archive.download(f"linux-image-{self.release()}-dbg")
                wanted = ["*/boot/vmlinux-*", "*/.build-id/*",
                          *(f"*/{name}.ko" for name in DEBUGGED_MODULES)]
                with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package],
                                      stdout=subprocess.PIPE) as files:
                    run("tar", "-xC", folder, "--wildcards", *wanted, stdin=files.stdout)
        return made_once(f"linux-image-{self.release()}-dbg", make) / "usr/lib/debug"

    def vmlinux(self):
        return self.debug_directory() / "boot" / f"vmlinux-{self.release()}"

    def debug_disk(self):
        """The debug directory as a file system image."""
        def make(folder):
            run("/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d",
                self.debug_directory(), folder / "disk", "1G")
        return made_once(f"debug-disk-{self.release()}", make) / "disk"


def build_libraries():
    lines = (harness.ROOT / "tools" / "packages.txt").read_text().splitlines()
    return [name for line in lines if line.startswith("libraries ") for name in line.split()[1:]]


def make_links_relative(root):
    for path in root.rglob("*"):
        if path.is_symlink() and path.readlink().is_absolute():
            up = Path(*[".."] * (len(path.relative_to(root).parts) - 1))
            target = up / path.readlink().relative_to("/")
            path.unlink()
            path.symlink_to(target)


def root_with(architecture, *packages):
    """A root that holds some packages of an architecture, and all that they depend on."""
    def make(folder):
        with Archive(architecture, folder) as archive:
            for package in archive.download_with_dependencies(packages):
                run("dpkg-deb", "-x", package, folder)
        make_links_relative(folder)
    return made_once(f"root-{architecture}-{harness.digest(packages)}", make)


def source_of(package):
    """The upstream source that a Debian package is built from."""
    def make(folder):
        with Archive("amd64", folder) as archive:
            lines = run("apt-get", "indextargets", "--no-release-info", "--format",
                        "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages")
            sources = archive.state / "sources.list"
            sources.write_text("\n".join(sorted(set(lines.splitlines()))) + "\n")
            options = [*archive.options, f"-oDir::Etc::SourceList={sources}",
                       "-oDir::Etc::SourceParts=/dev/null"]
            subprocess.run(["apt-get", *options, "update"], capture_output=True)
            run("apt-get", *options, "source", "--tar-only", package, cwd=archive.downloads)
            run("tar", "-xf", next(archive.downloads.glob("*.orig.tar.*")), "-C", folder,
                "--strip-components=1")
    return made_once(f"source-{package}", make)
