"""Where debug info misleads, a value is the source's or unavailable. gdb is wrong on most."""

import harness
from harness import by_name, line_of

SOURCE = "values/misleading.c"
CLANGS = ("clang", "clang-19")


def trace(compiler, *probes):
    program = harness.build(SOURCE, compiler=compiler, flags=("-O2",))
    return by_name(harness.trace(*probes, command=program))


def at(marker):
    return f"misleading.c:{line_of(SOURCE, marker + ' */')}"


class Misleading(harness.TestCase):
    def assertRightIfKnown(self, value, expected):
        if value != expected:
            self.assertUnavailable(value, "")

    def test_a_line_sees_the_values_from_before_it_runs(self):
        lines = {"adds": 10, "doubles": 15, "subtracts": 30, "stores": 29}
        found = trace("gcc", *(f"{line}={at(line)} n" for line in lines))
        self.assertEqual(found, {line: [{"n": n}] for line, n in lines.items()})

    def test_a_line_at_the_entry_does_not_see_the_argument_as_it_came(self):
        for compiler in CLANGS:
            with self.subTest(compiler):
                self.assertEqual(trace(compiler, f"here={at('after the sum')} n", "bumped n"),
                                 {"here": [{"n": 15}], "bumped": [{"n": 10}]})

    def test_an_argument_that_was_never_passed(self):
        for compiler in CLANGS:
            with self.subTest(compiler):
                found = trace(compiler, "unpassed lost stacked half kept", "overwritten n")
                (values,) = found["unpassed"]
                self.assertRightIfKnown(values["lost"], 1)
                self.assertRightIfKnown(values["half"]["first"], 2)
                self.assertRightIfKnown(values["stacked"], 7)
                self.assertEqual((values["half"]["second"], values["kept"]), (3, 8))
                self.assertRightIfKnown(found["overwritten"][0]["n"], 9)

    def test_what_is_computed_from_a_spilled_value(self):
        probe = f"here={at('in the frame')} more rest number"
        (old,), (new,) = (trace(compiler, probe)["here"] for compiler in CLANGS)
        self.assertEqual(new, {"more": 23, "rest": "illed", "number": 20})
        self.assertRightIfKnown(old["more"], 23)
        self.assertRightIfKnown(old["rest"], "illed")
        self.assertEqual(old["number"], 20)

    def test_a_type_of_one_bit(self):
        first, _ = trace("clang", f"here={at('one bit')} flagged")["here"]
        self.assertEqual(first, {"flagged": 7})

    def test_a_parameter_of_128_bits(self):
        found = trace("gcc", "moved wide", "assigned wide", f"here={at('the assignment')} wide")
        self.assertEqual(found["moved"], [{"wide": 1 << 100}])
        self.assertEqual(found["assigned"], [{"wide": 30}])
        self.assertRightIfKnown(found["here"][0]["wide"], 30)

    def test_a_removed_parameter_does_not_repeat_an_earlier_call(self):
        first, second = trace("gcc", "removed n")["removed"]
        self.assertRightIfKnown(first["n"], -36)
        self.assertRightIfKnown(second["n"], 1)

    def test_a_line_that_starts_on_one_branch_fires_after_both(self):
        for compiler in CLANGS:
            with self.subTest(compiler):
                self.assertEqual(len(trace(compiler, f"here={at('after the join')}")["here"]), 2)
