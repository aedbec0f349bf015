"""
Records a static program of any architecture with a sample at every instruction, and knows each
true stack. QEMU steps it, and the calls and returns that it makes are counted on the way.
"""

import itertools
import re
import socket
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import harness
import perf_data

# SIGUSR1 and SIGUSR2, as gdb's protocol numbers them, and their handlers in the fixture.
SIGNALS = {30: "on_signal", 31: "on_signal_with_information"}
SIGNAL_INTERVAL = 127
STEP_LIMIT = 20_000
PAGE = 4096


@dataclass(frozen=True)
class Architecture:
    """Registers are known by their places in the reply to gdb's `g`."""

    name: str
    word: str
    counter: int
    stack: int
    link: int | None
    perf_order: tuple  # perf's registers from bit 0 up; None for one that is not sampled

    @property
    def size(self):
        return struct.calcsize(self.word)


X86_64 = Architecture("x86_64", "Q", 16, 7, None,
                      (0, 1, 2, 3, 4, 5, 6, 7, 16, *[None] * 7, *range(8, 16)))
I386 = Architecture("i386", "I", 8, 4, None, (0, 3, 1, 2, 6, 7, 5, 4, 8))
ARM64 = Architecture("aarch64", "Q", 32, 31, 30, tuple(range(33)))
ARM = Architecture("arm", "I", 15, 13, 14, tuple(range(16)))


class Stub:
    """The client's side of gdb's remote protocol."""

    def __init__(self, path, process):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(harness.TIMEOUT)
        while self.socket.connect_ex(str(path)):
            assert process.poll() is None, "QEMU ended before it could be reached"
            time.sleep(0.01)

    def ask(self, text):
        self.socket.sendall(f"+${text}#{sum(text.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            reply += (more := self.socket.recv(8192))
            assert more, "QEMU has gone"
        return reply[reply.index(b"$") + 1:-3].decode()

    def read(self, start, end):
        return b"".join(bytes.fromhex(self.ask(f"m{at:x},{min(end - at, 2048):x}"))
                        for at in range(start, end, 2048))


class Stepper:
    """Starts at a function's entry. No step gets through the atomic sequences of start-up."""

    def __init__(self, stub, architecture, start):
        self.stub, self.architecture = stub, architecture
        self.load_registers()
        self.top = self.stack_pointer + 64
        self.run_to(start)
        self.callers = [self.return_address()]  # where frames will go back to, outermost first
        self.trampolines = set()
        self.handler_depth = None

    def load_registers(self):
        layout = f"<{len(self.architecture.perf_order)}{self.architecture.word}"
        data = bytes.fromhex(self.stub.ask("g")).ljust(struct.calcsize(layout), b"\0")
        self.registers = struct.unpack_from(layout, data)
        self.counter = self.registers[self.architecture.counter]
        self.stack_pointer = self.registers[self.architecture.stack]

    def load_stack(self):
        self.stack = self.stub.read(self.stack_pointer, self.top)

    def return_address(self):
        """At a function's first instruction."""
        if self.architecture.link is None:
            return int.from_bytes(self.stack[:self.architecture.size], "little")
        return self.registers[self.architecture.link] & ~1

    def run_to(self, address, request="c"):
        for text in (f"Z0,{address:x},2", request, f"z0,{address:x},2"):
            self.stub.ask(text)
        self.load_registers()
        self.load_stack()

    def step(self):
        """False once the program has ended."""
        counter, stack_pointer = self.counter, self.stack_pointer
        if self.handler_depth == len(self.callers) - 1 and counter not in self.trampolines:
            self.run_to(self.callers.pop())  # a step through sigreturn would go one too far
            self.handler_depth = None
            return True
        if not self.stub.ask("s").startswith("T"):
            return False
        self.load_registers()
        self.load_stack()
        pushed = self.architecture.size if self.architecture.link is None else 0
        if self.callers and self.counter == self.callers[-1]:
            self.callers.pop()
        elif (stack_pointer - self.stack_pointer == pushed and self.counter != self.return_address()
              and self.return_address() - counter in (range(2, 8) if pushed else (2, 4))
              and not 0 < self.counter - counter <= self.return_address() - counter):
            self.callers.append(self.return_address())
        return True

    def send(self, signal, handler):
        interrupted = self.counter
        self.run_to(handler, f"C{signal:02x}")
        self.handler_depth = len(self.callers)
        self.trampolines.add(self.return_address())
        self.callers += [interrupted, self.return_address()]


class SteppedRecording(perf_data.Recording):
    def __init__(self, architecture):
        super().__init__()
        self.architecture = architecture
        self.features[6] = self.string(architecture.name)
        self.event(sample_type=perf_data.USUAL | perf_data.REGS_USER | perf_data.STACK_USER)
        mask = sum(1 << bit for bit, place in enumerate(architecture.perf_order)
                   if place is not None)
        attribute, sample_type = self.events[0]
        self.events[0] = attribute[:80] + self.pack("QI", mask, 65528) + attribute[92:], sample_type

    def snapshot(self, number, stepper):
        values = [stepper.registers[place] for place in self.architecture.perf_order
                  if place is not None]
        stack = perf_data.padded(stepper.stack)
        tail = (self.pack(f"{len(values) + 2}Q", self.architecture.size // 4, *values, len(stack))
                + stack + self.pack("Q", len(stepper.stack)))
        return self.sample(number + 1, address=stepper.counter, tail=tail)


def code_segment(program):
    listing = subprocess.run(["readelf", "-lW", program], capture_output=True, text=True).stdout
    offset, start, size = re.search(r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R E", listing).groups()
    return int(start, 16), int(size, 16), int(offset, 16)


def address_of(program, name):
    listing = subprocess.run(["readelf", "-sW", program], capture_output=True, text=True).stdout
    return int(re.search(rf": (\w+) .* {name}$", listing, re.M)[1], 16) & ~1


def run(stepper, recording, program):
    """Once work() has begun, a signal interrupts it every so many instructions."""
    signals = itertools.cycle([(number, address_of(program, name))
                               for number, name in SIGNALS.items()])
    work = address_of(program, "work")
    samples, stacks, countdown = [], [], STEP_LIMIT
    while len(samples) < STEP_LIMIT:
        samples.append(recording.snapshot(len(samples), stepper))
        stacks.append([stepper.counter, *reversed(stepper.callers)])
        countdown -= stepper.handler_depth is None
        if stepper.counter == work or countdown == 0:
            countdown = SIGNAL_INTERVAL
            stepper.send(*next(signals))
            work = None
        elif not stepper.step():
            return samples, stacks
    raise AssertionError("the program does not end")


def record(program, architecture, path):
    """
    Writes a recording that maps `program` as /program, from main() on. Gives each sample's true
    addresses, as far as main's caller.
    """
    emulator = f"qemu-{architecture.name}"
    harness.require_tool(emulator)
    recording = SteppedRecording(architecture)
    with tempfile.TemporaryDirectory() as scratch:
        address = Path(scratch) / "stub"
        cpu = {"aarch64": "max,pauth-impdef=on,sve=off", "x86_64": "qemu64", "i386": "qemu32"}
        with subprocess.Popen([emulator, "-cpu", cpu.get(architecture.name, "max"), "-g", address,
                               program], env={}) as process:
            try:
                stub = Stub(address, process)
                with stub.socket:
                    stepper = Stepper(stub, architecture, address_of(program, "main"))
                    samples, stacks = run(stepper, recording, program)
            finally:
                process.kill()
    start, size, offset = code_segment(program)
    recording.add(recording.mapping(0, start, size, "/program", offset))
    for trampoline in stepper.trampolines:  # on arm64, QEMU's own page stands in for the vdso
        if not start <= trampoline < start + size:
            recording.add(recording.mapping(0, trampoline - PAGE // 2, PAGE, "[vdso]"))
    path.write_bytes(recording.add(*samples).as_file())
    return stacks
