"""A user's BPF program in the kernel: functions, lines, modules and tracepoints."""

import machines
from bpf_programs import EXAMPLES, Case, compiled, given, reporter, source


@machines.on(*machines.GUESTS)
class Kernel(Case):
    def test_a_section_with_no_module_falls_back_to_the_kernel(self):
        output = self.trace(reporter("r=ksys_write fd count"), "-g")
        self.assertEqual(given(output), [(0, 12345, 77, 0)])
        functions = [frame["function"] for frame in output.events[0]["stack"]]
        self.assertEqual(functions[0], "ksys_write")
        self.assertRegex(" ".join(functions[1:4]), "syscall")
        self.assertIn("main", functions)

    def test_a_return(self):
        self.assertEqual(given(self.trace(reporter("r=ksys_write%return $retval count"))),
                         [(0, -9, 77, 0)])

    def test_a_member_of_a_kernel_struct(self):
        output = self.trace("""
            SEC("seek=null_lseek file->f_mode offset orig")
            int seek(void *ctx, int err, unsigned f_mode, long offset, int orig)
            {
                return !err && (f_mode & 3) == 1 && offset == 77 && orig == 1;
            }""")
        self.assertEqual(output.column("offset"), [77])

    def test_tracepoints(self):
        output = self.trace(reporter("r=tracepoint!syscalls:sys_enter_write fd count"))
        self.assertEqual(given(output), [(0, 12345, 77, 0)])
        output = self.trace("""
            SEC("syscalls:sys_enter_lseek")
            int report(long *record) { return record[3] == 77; }""")
        self.assertEqual([event["name"] for event in output.events], ["syscalls:sys_enter_lseek"])

    def test_a_module(self):
        self.machine.load_module("brd")
        path = source(reporter("module=brd;r=brd_submit_bio bio->bi_iter.bi_sector"))
        output = self.machine.trace("--bpf", compiled(path), command=[
            "dd", "if=/dev/ram0", "of=/dev/null", "bs=4096", "skip=5", "count=1", "iflag=direct"])
        self.assertEqual(given(output), [(0, 40, 0, 0)])

    def test_a_timeout(self):
        output = self.trace("""
            SEC("slow=ksys_write fd")
            int start(void *ctx, int err, int fd) { dwarftap_timeout_arm(ctx, fd, 1); return 0; }

            SEC("stop=ksys_write%return fd")
            int stop(void *ctx, int err, int fd) { dwarftap_timeout_cancel(ctx, fd); return 0; }
            """)
        self.assertEqual(output.column("key"), [12345])

    def test_the_example_of_seeks(self):
        output = self.machine.trace("--bpf", compiled(EXAMPLES / "backward_seeks.bpf.c"),
                                    command=self.machine.build("bpf/habits.c"))
        self.assertEqual(output.values, [{"file": "notes", "from": 500, "to": 400},
                                         {"file": "notes", "from": 600, "to": 20}])


@machines.on(machines.X86_64_6_1)
class KernelWithDebugFiles(Case):
    def test_a_line(self):
        output = self.trace(reporter("r=ksys_write:5 fd ret count"), "--debug-dir",
                            self.machine.mount_debug_files())
        self.assertEqual(given(output), [(0, 12345, -9, 77)])
