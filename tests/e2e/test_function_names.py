"""C++, Rust and Go functions go by the names that their source gives them."""

import harness
from harness import dwarftap, trace


def cxx(compiler="g++", *flags):
    return harness.build("points/names.cc", compiler=compiler, flags=flags or ["-O2"])


def rust(*flags):
    return harness.build("points/names.rs", compiler="rustc", flags=flags)


def go():
    return harness.go_build("points/names.go")


class FunctionNamesTest(harness.TestCase):
    def check(self, program, expected):
        """`expected` maps each point to the `id` of each call, or to the count of its calls."""
        probes = [f"p{index}={point}" + ("" if isinstance(ids, int) else " id")
                  for index, (point, ids) in enumerate(expected.items())]
        output = trace(*probes, command=program)
        found = {}
        for index, (point, ids) in enumerate(expected.items()):
            calls = [e["values"].get("id") for e in output.events if e["name"] == f"p{index}"]
            found[point] = len(calls) if isinstance(ids, int) else calls
        self.assertEqual(found, expected)

    def check_listed_names_paste_back(self, program, glob, some):
        names = dwarftap("funcs", "-x", program, glob).stdout.splitlines()
        self.assertLessEqual(set(some), set(names))
        self.assertEqual(len(trace(*names, command=program).summary), len(names))

    def innermost_frame(self, program, point):
        return trace("-g", point, command=program).events[0]["stack"][0]["function"]

    def test_cxx(self):
        for build in [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2"),
                      ("g++", "-O2", "-flto"), ("clang++", "-O2", "-fdebug-types-section")]:
            with self.subTest(build):
                self.check(cxx(*build), {
                    "app::Store::Store": [1],
                    "app::Store::put": [2, 3],
                    "Store::put": [2, 3],
                    "app::Store::put(long)": [2],
                    "app::Store::put(const char *, long)": [3],
                    "app::Store::get(long) const": [4],
                    "get": [5],
                    "Store::take": [6],
                    "app::Store::operator<<": [7],
                    "app::Store::operator()": [8],
                    "app::Store::operator[]": [9],
                    "app::Store::operator*": [10],
                    "app::Store::touch": [11, 12],
                    "app::largest": [13, 14],
                    "app::largest<long>": [14],
                    "app::largest:2": 2,
                    "app::Box::open": [15],
                    "app::hidden": [16],
                    "app::Store::label": [17],
                    "_ZN3app5Store3putEl": [2],
                    "app::Store::~Store": 1,
                })

    def test_constructors_and_destructors_fire_once_whichever_variants_run(self):
        for compiler, flag in [("g++", "-O0"), ("g++", "-O2"), ("g++", "-Os"), ("clang++", "-O0"),
                               ("clang++", "-O2")]:
            with self.subTest(compiler=compiler, flag=flag):
                self.check(harness.build("points/variants.cc", compiler=compiler, flags=[flag]),
                           {"Middle::Middle": [1, 2, 3], "Middle::~Middle": 3})

    def test_a_virtual_call_fires_once_through_any_base(self):
        for compiler, *flags in [("g++", "-O0"), ("g++", "-O2"), ("g++", "-O2", "-fPIC"),
                                 ("clang++", "-O2")]:
            with self.subTest(compiler=compiler, flags=flags):
                program = harness.build("points/thunks.cc", compiler=compiler, flags=flags)
                self.check(program, {"Both::small": [1, 2], "Both::large": [3, 4],
                                     "Both::self": [5, 6], "Both::~Both": 1})

    def test_a_copy_in_a_thunk_sees_the_whole_object(self):
        program = harness.build("points/thunks.cc", compiler="g++")
        for method in ("Both::small", "Both::shared"):
            self.assertEqual(trace(f"{method} first", command=program).column("first"), [77, 77])
        defined = harness.dwarftap("probe", "-x", program, "-D", "Both::small this")
        self.assertEqual(len(defined.stdout.splitlines()), 1)
        self.assertIn("it is a thunk", defined.stderr)

    def test_an_inherited_constructor_pastes_back(self):
        program = harness.build("points/variants.cc", compiler="g++")
        self.check_listed_names_paste_back(program, "Leaf::*", ["Leaf::Middle"])
        self.check(program, {"Leaf::Middle": 1})

    def test_a_library_function_comes_before_a_method_of_its_name(self):
        output = trace("-g", "free", command=cxx())
        self.assertTrue(output.events)
        for event in output.events:
            self.assertIn("libc", event["stack"][0]["module"])

    def test_cxx_listing_and_stacks(self):
        self.check_listed_names_paste_back(cxx("g++", "-O0"), "*", [
            "app::Store::put(long)", "app::Store::put(char const*, long)", "app::Store::touch",
            "app::Store::operator<<", "app::largest<int>", "app::Store::label"])
        self.assertEqual(self.innermost_frame(cxx(), "touch"), "app::Store::touch")

    def test_rust(self):
        for flags in ([], ["-O"], ["-O", "-Csymbol-mangling-version=v0"]):
            with self.subTest(flags):
                self.check(rust(*flags), {
                    "names::store::Store::put": [1],
                    "Store::put": [1],
                    "<names::store::Store as names::store::Take>::take": [2],
                    "names::store::Store::take": [2],
                    "names::store::sized": [3, 4],
                    "names::größe": [5],
                    "names::note": 5,
                    "names::store::sized:1": 2,
                })
        self.check_listed_names_paste_back(rust(), "*names::*",
                                           ["names::store::Store::put", "names::größe"])
        self.assertEqual(self.innermost_frame(rust(), "put"), "names::store::Store::put")

    def test_go(self):
        self.check(go(), {
            "main.(*T).Get": [1],
            "main.(*OtherT).Get": [2],
            "main.cold": [3],
            "main.Keep": [4, 5],
            "main.small": 1,
            "main.Keep:1": [4, 5],
            "main.main;*cold*": 1,
        })
        self.check_listed_names_paste_back(go(), "main.*", ["main.(*T).Get", "main.small"])
        self.assertEqual(self.innermost_frame(go(), "main.(*T).Get"), "main.(*T).Get")
