"""A recording's mappings, forks and execs, against a model that keeps each page."""

import random

import capped
import harness
import peers
import perf_data

PAGE = 4096


class Mappings(harness.TestCase):
    def frames(self, recording):
        path = self.scratch() / "perf.data"
        path.write_bytes(recording.as_file())
        output = harness.Output(capped.dwarftap("script", "--json", "-i", path).stdout)
        return [event["stack"][0] for event in output.events]

    def test_in_any_order_each_process_has_its_own(self):
        made, chance = perf_data.with_samples([]), random.Random(1)
        pages, expected = {pid: {} for pid in range(7, 12)}, []
        for time in range(1, 5000):
            pid, other = chance.sample(sorted(pages), 2)
            page, draw = chance.randrange(1, 300), chance.random()
            if draw < 0.4:
                count = chance.choice([1, 2, 3, 9, 40])
                made.add(made.mapping(time, page * PAGE, count * PAGE, f"/{time}", pid=pid))
                pages[pid].update(dict.fromkeys(range(page, page + count), f"/{time}"))
            elif draw < 0.42:
                made.add(made.fork(time, other, pid, pid))
                pages[pid] = dict(pages[other])
            elif draw < 0.422:
                made.add(made.comm(time, b"new", pid, is_exec=True))
                pages[pid] = {}
            else:
                address = page * PAGE + chance.choice([0, PAGE - 1])
                made.add(made.sample(time, pid=pid, address=address))
                expected.append(pages[pid].get(page))
        self.assertEqual([frame["module"] for frame in self.frames(made)], expected)

    def test_what_is_left_on_either_side_of_a_later_one_keeps_its_offset(self):
        program, base = harness.build("values/types.c", flags=["-O2", "-pie", "-fPIE"]), 1 << 32
        symbols = (line.split() for line in peers.output_of("nm", "-n", program).splitlines())
        low, high = ((int(words[0], 16), words[2]) for words in symbols
                     if words[-1] in ("main", "twice"))
        made = perf_data.with_samples([])
        made.add(made.mapping(1, base, 1 << 20, program),
                 made.mapping(2, base + low[0] + 1, high[0] - low[0] - 1, "/between"),
                 made.sample(3, address=base + low[0]), made.sample(4, address=base + high[0]))
        self.assertEqual([frame["function"] for frame in self.frames(made)], [low[1], high[1]])

    def test_many_of_them_in_many_processes(self):
        made, count = perf_data.with_samples([]), 20000
        made.add(*(made.mapping(1, page * PAGE, PAGE, "/parent") for page in range(count, 0, -1)))
        made.add(*(made.fork(2, 7, pid, pid) + made.mapping(2, pid * PAGE, PAGE, "/child", pid=pid)
                   for pid in range(8, count)))
        made.add(*(made.sample(3, pid=pid, address=100 * PAGE) for pid in (7, 100, 101)))
        self.assertEqual([frame["module"] for frame in self.frames(made)],
                         ["/parent", "/child", "/parent"])
