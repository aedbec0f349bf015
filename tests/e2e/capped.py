"""Runs the binary under a cap on memory and on CPU time, past which it dies of a signal."""

import functools
import os
import resource

import harness

MEGABYTES = 512
CPU_SECONDS = 10
BLOCKED_SECONDS = 60


@functools.cache
def is_sanitized():
    return b"__asan_init" in harness.DWARFTAP.read_bytes()


def set_caps():
    seconds = CPU_SECONDS * (5 if is_sanitized() else 1)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not is_sanitized():
        resource.setrlimit(resource.RLIMIT_AS, (MEGABYTES << 20, MEGABYTES << 20))


def dwarftap(*arguments, **options):
    # ASan reserves terabytes of addresses, so it has to keep the cap itself, on what is in use.
    sanitizer = (f"{os.environ.get('ASAN_OPTIONS', '')}:abort_on_error=1:quarantine_size_mb=16:"
                 f"max_allocation_size_mb={MEGABYTES}:hard_rss_limit_mb={2 * MEGABYTES}")
    environment = {**os.environ, "ASAN_OPTIONS": sanitizer, "DEBUGINFOD_URLS": ""}
    options = {"errors": "replace", "env": environment, "timeout": BLOCKED_SECONDS, **options}
    return harness.dwarftap(*arguments, preexec_fn=set_caps, **options)
