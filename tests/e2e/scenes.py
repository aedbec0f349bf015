"""The stacks of fixtures/stacks/scenes.c, and ways to record and compare them."""

import re
import subprocess

import harness
import machines
import peers

MARKUP = "</script><script>document.title='run'</script>;<b>"

# Outermost first. `~` stands for one or more frames of the C library or the vdso.
PATHS = {
    "inline": "_start ~ main scene_inline inlined_helper landing",
    "thread": "~ thread_main landing",
    "fork": "_start ~ main scene_fork child_main landing",
    "dlopen": "_start ~ main scene_dlopen plugin_entry landing",
    "signal": "_start ~ main scene_signal ~ on_alarm landing",
    "library": "_start ~ main scene_library ~ compare landing",
    "deep": "_start ~ main scene_deep" + " descend" * 150 + " landing",
    "coroutine": "~ coroutine_main landing",
    "assembly": "_start ~ main scene_assembly bare_label landing",
    "generated": "_start ~ main scene_generated JS:*made up landing",
}


def command(machine, milliseconds, *scenes, flags=("-O2",)):
    plugin = machine.build("stacks/plugin.c", flags=("-O2", "-shared", "-fPIC"), name="plugin.so")
    program = machine.build("stacks/scenes.c", flags=(*flags, "-fomit-frame-pointer", "-pthread"))
    return [program, str(milliseconds), plugin, *scenes]


def perf_record(path, words, options=("-e", "cpu-clock:u", "--call-graph", "dwarf,4096")):
    return peers.perf_record(path, words, "-F", "997", *options)


def recorded(*scenes, machine=machines.HOST, flags=("-O2",), **options):
    """A recording that is made once for each build of the fixture and each kernel."""
    words = command(machine, 25, *scenes, flags=flags)
    key = (words, options, subprocess.check_output(["uname", "-a"]))
    return harness.cached(key, "perf.data", lambda path: perf_record(path, words, **options))


def path_of(event):
    """The user frames, in the form of PATHS."""
    def name(frame):
        is_system = re.search(r"/(libc\.so|ld-linux)|\[vdso", frame["module"] or "")
        return "~" if is_system else frame["function"] or "?"

    frames = [frame for frame in reversed(event["stack"]) if not is_kernel(frame)]
    return re.sub(r"~( ~)+", "~", " ".join(map(name, frames)))


def is_kernel(frame):
    return re.fullmatch(r"\[(?!vdso).*\]|.*\.ko", frame["module"] or "") is not None


def landings(events):
    """How the stacks of the samples in landing() go, and how they end."""
    return {(path_of(event), event["stack_end"]) for event in events
            if path_of(event).endswith("landing")}


def complete(*scenes):
    return {(PATHS[scene], "complete") for scene in scenes}
