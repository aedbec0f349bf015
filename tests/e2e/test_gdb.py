"""At random statements of Debian's optimized python3.11, the values are those that gdb prints."""

import json
import os
import random
import re
import subprocess
import sys

import harness
import session

SEED = int(os.environ.get("DWARFTAP_SEED", 311))
# About one statement in five runs.
CANDIDATES = int(os.environ.get("DWARFTAP_STATEMENTS", 1800))
WORKLOAD = "import json, re; json.loads(json.dumps({'a': [1.5, 2**70, re.sub('a+', '-', 'baa')]}))"


def statements(program):
    """The addresses that the line table marks as statements, by readelf."""
    def make(path):
        harness.require_tool("readelf")
        command = ["readelf", "-W", "--debug-dump=decodedline,follow-links", program]
        listing = subprocess.run(command, capture_output=True, text=True).stdout
        found = {int(word, 16) for word in re.findall(r" \d+ +(0x\w+) +\d* +x$", listing, re.M)}
        harness.require(found, "python3.11-dbg is not installed")
        path.write_text(json.dumps(sorted(found)))

    return json.loads(harness.cached(("statements", program), "statements.json", make).read_text())


class Differential(harness.TestCase):
    def start_twins(self):
        """Two interpreters with the same memory, each held until its gate is closed."""
        twins = harness.build("values/twins.c", flags=("-O2", "-shared", "-fPIC"), name="twins.so")
        pipes = [os.pipe(), os.pipe()]
        waits = [reader for reader, _ in pipes]
        # -P keeps the working directory, which may change between their runs, out of imports.
        parent = session.start(
            self, harness.python()[0], "-P", "-S", "-B", "-c", WORKLOAD, pass_fds=waits,
            env={"LD_PRELOAD": twins, "TWINS": "%d %d" % tuple(waits), "PYTHONHASHSEED": "0"})
        for reader in waits:
            os.close(reader)
        return zip(map(int, parent.stdout.readline().split()), [writer for _, writer in pipes])

    def ask_gdb(self, addresses, pid, gate):
        job = self.scratch() / "statements.json"
        job.write_text(json.dumps({"pid": pid, "gate": gate, "addresses": addresses}))
        gdb = session.start(self, "gdb", "-nx", "-batch", "-iex", "set auto-load off", "-iex",
                            "set debuginfod enabled off", harness.python()[0],
                            "-x", harness.FIXTURES / "values/gdb_statements.py", pass_fds=[gate],
                            env={**os.environ, "STATEMENTS": job})
        os.close(gate)
        _, errors = gdb.communicate(timeout=harness.TIMEOUT)
        self.assertEqual(gdb.returncode, 0, errors)
        return {int(address): found for address, found in json.loads(job.read_text()).items()
                if found}

    def ask_dwarftap(self, stops, pid, gate):
        events = self.scratch() / "events"
        probes = [f"at{address}={address:#x} " + " ".join(f"{name}:x" for name in names)
                  for address, names in stops.items()]
        tracer = session.attach(self, "-o", events, "--buffer", "128M", *probes, pids=[pid])
        os.close(gate)
        session.finish(tracer)
        self.assertEqual(tracer.returncode, 0, tracer.errors)
        first = {}
        with events.open() as lines:
            for line in lines:
                first.setdefault(re.search(r'"(at\d+|summary)"', line)[1], line)
        summary = json.loads(first["summary"])["probes"]
        self.assertEqual(sum(probe["lost"] for probe in summary.values()), 0)
        return {address: json.loads(first[f"at{address}"])["values"] for address in stops}

    def test_integers_and_pointers(self):
        harness.require_root()
        harness.require_tool("gdb")
        addresses = random.Random(SEED).sample(statements(harness.python()[0]), CANDIDATES)
        for_gdb, for_dwarftap = self.start_twins()
        expected = self.ask_gdb(addresses, *for_gdb)
        found = self.ask_dwarftap(expected, *for_dwarftap)

        pairs = [(f"{name} at {address:#x}", value, found[address][name])
                 for address, values in expected.items() for name, value in values.items()]
        printed = [pair for pair in pairs if pair[1] is not None]
        missed = [pair for pair in printed if not isinstance(pair[2], int)]
        extra = [pair for pair in pairs if pair[1] is None and isinstance(pair[2], int)]
        print(f"\n{len(expected)} statements: {len(printed) - len(missed)} of gdb's {len(printed)} "
              f"values, and {len(extra)} more ({len(extra) / len(printed):.1%}) that gdb lacks",
              file=sys.stderr)
        wrong = [pair for pair in printed if pair not in missed and pair[1] != pair[2]]
        self.assertEqual(wrong, [])
        self.assertGreater(len(expected), 200)
        self.assertLessEqual(len(missed), len(printed) / 100, missed)
        self.assertTrue(extra)
