"""trace -g and $backtrace, in programs without frame pointers."""

import os
import shutil
import subprocess

import harness
import machines
import scenes
from scenes import complete, landings, path_of


@machines.on(*machines.EVERY)
class Stacks(harness.TestCase):
    def test_at_a_first_instruction_in_every_scene(self):
        """The program ends at once, so it is gone before most stacks are unwound."""
        names = ("inline", "thread", "fork", "dlopen", "signal", "library", "deep")
        output = self.machine.trace("-g", "-f", "landing",
                                    command=scenes.command(self.machine, 0, *names))
        self.assertEqual([(path_of(event), event["stack_end"]) for event in output.events],
                         [(scenes.PATHS[name], "complete") for name in names])
        self.assertNotIn("incomplete", output.process.stderr)


class OnThisMachine(harness.TestCase):
    def test_as_a_key(self):
        output = harness.trace("landing do count() by $backtrace", command=scenes.command(
            machines.HOST, 0, "inline", "thread", "inline", "inline"))
        self.assertEqual([(row["values"]["count()"], "scene_inline" in str(row["key"]),
                           "thread_main" in str(row["key"])) for row in output.aggregates],
                         [(3, True, False), (1, False, True)])

    def test_files_that_are_deleted_and_replaced(self):
        harness.require_root()
        folder = self.scratch()
        program, _, plugin = scenes.command(machines.HOST, 0)
        program, plugin = shutil.copy(program, folder), shutil.copy(plugin, folder)
        pipes = {"stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([program, "0", plugin, "pause", "dlopen", "thread"],
                              stdin=subprocess.PIPE, **pipes) as target:
            target.stdout.readline()
            shutil.move(shutil.copy("/bin/true", folder), program)
            with subprocess.Popen([harness.DWARFTAP, "trace", "--json", "-g", "landing", "-p",
                                   str(target.pid)], stderr=subprocess.PIPE, **pipes) as tracer:
                self.assertIn("tracing", tracer.stderr.readline())
                target.stdin.close()
                events = harness.Output(tracer.communicate(timeout=harness.TIMEOUT)[0]).events
        self.assertEqual(landings(events), complete("dlopen", "thread"))

    def test_through_an_optimized_interpreter(self):
        output = harness.trace("-g", "libc!calloc n elem_size if elem_size > 70000000",
                               command=[*harness.python(), "-c", "bytes(77777777)"])
        (event,) = output.events
        self.assertEqual(event["values"], {"n": 1, "elem_size": 77777810})
        self.assertRegex(path_of(event), r"^_start ~ .* _PyBytes_FromSize .* ~$")
        self.assertEqual(event["stack_end"], "complete")


class Ending(harness.TestCase):
    def test_a_process_that_ends_while_its_files_are_being_opened(self):
        """strace holds up each of dwarftap's looks at a path, so that one straddles the end."""
        harness.require_root()
        slowly = ["strace", "-o/dev/null", "-enewfstatat", "-einject=newfstatat:delay_exit=10000"]
        program = harness.build("running/nap.c")
        for microseconds in (5000, 15000, 25000):
            printed = subprocess.check_output(
                [*slowly, harness.DWARFTAP, "trace", "-g", "--json", "main", "--", program,
                 str(microseconds)],
                text=True, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
            (event,) = harness.Output(printed).events
            self.assertEqual(event["stack"][0]["function"], "main")
            self.assertEqual(event["stack_end"], "complete")
