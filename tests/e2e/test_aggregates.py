"""Aggregates are exact. What they should be is computed here from the fixture's source."""

import json
import re
from collections import Counter, defaultdict

import harness
import machines
import session

SOURCE = "calls/orders.c"
FLAGS = ("-O2", "-pthread")


def orders(threads, count):
    return [
        {
            "n": n,
            "side": ["BUY", "SELL", "CANCEL"][n % 3],
            "item": ["tea", "coffee", None, ""][n % 4],
            "change": n * 7 - 300,
            "huge": 2**64 - 1 - n,
        }
        for n in range(count)
    ] * threads


def histogram(numbers):
    def bounds(number):
        most = 2 ** abs(number).bit_length() - 1
        least = (most + 1) // 2
        return (least, most) if number >= 0 else (-most, -least)

    return [
        {"min": low, "max": high, "count": count}
        for (low, high), count in sorted(Counter(map(bounds, numbers)).items())
    ]


def statistics(name, numbers):
    return {
        f"sum({name})": sum(numbers),
        f"min({name})": min(numbers),
        f"max({name})": max(numbers),
        f"avg({name})": float(sum(numbers)) / len(numbers),
        f"hist({name})": histogram(numbers),
    }


def actions(name):
    return ", ".join(f"{action}({name})" for action in ("sum", "min", "max", "avg", "hist"))


@machines.on(*machines.EVERY)
class Aggregates(harness.TestCase):
    def check(self, arguments, threads, count):
        output = self.machine.trace(
            f"place {arguments} do count(), {actions('order->change')}, {actions('order->huge')} "
            "by order->side, order->item, order->desk",
            command=[self.machine.build(SOURCE, flags=FLAGS), threads, count],
        )
        groups = defaultdict(list)
        for order in orders(threads, count):
            groups[order["side"], order["item"], "north"].append(order)
        self.assertEqual(
            output.table(),
            {
                key: {
                    "count()": len(group),
                    **statistics("order->change", [order["change"] for order in group]),
                    **statistics("order->huge", [order["huge"] for order in group]),
                }
                for key, group in groups.items()
            },
        )
        counts = [row["values"]["count()"] for row in output.aggregates]
        self.assertEqual(counts, sorted(counts, reverse=True))
        self.assertEqual(output.summary["place"]["emitted"], threads * count)
        return output

    def test_exact_under_many_threads(self):
        self.assertEqual(self.check("", 16, 200 if self.machine.guest else 5000).events, [])

    def test_beside_events(self):
        self.assertEqual(self.check("n", 1, 101).column("n"), list(range(101)))


class Tables(harness.TestCase):
    def trace(self, *arguments, count=100):
        return harness.trace(*arguments, command=[harness.build(SOURCE, flags=FLAGS), 1, count])

    def test_a_full_table_is_said_and_what_did_not_fit_is_counted(self):
        output = self.trace("--max-keys", 10, "place do count() by n % 25")
        self.assertEqual(output.table(), {(n,): {"count()": 4} for n in range(10)})
        summary = output.summary["place"]
        self.assertEqual((summary["hits"], summary["emitted"], summary["lost"]), (100, 40, 60))
        self.assertRegex(output.process.stderr, re.compile("60.*--max-keys", re.S))

    def test_an_unavailable_operand_is_undecided_and_an_unavailable_key_is_a_key(self):
        output = self.trace(
            "operand=place do sum(order->item[0])", "key=place do count() by order->item[0]"
        )
        rows = defaultdict(list)
        for row in output.aggregates:
            rows[row["name"]].append((*row["key"].values(), *row["values"].values()))
        self.assertEqual(rows["operand"], [(25 * (ord("t") + ord("c")),)])
        self.assertEqual(output.summary["operand"]["undecided"], 25)
        self.assertCountEqual(
            rows["key"],
            [
                (0, 25),
                (ord("c"), 25),
                (ord("t"), 25),
                ({"$unavailable": "unreadable address 0x0"}, 25),
            ],
        )

    def test_a_repeated_action_is_one_json_key(self):
        output = self.trace("place do count(), sum(n), count()")
        self.assertEqual(output.table(), {(): {"count()": 100, "sum(n)": 4950}})
        self.assertEqual(output.text.count('"count()"'), 1)

    def test_no_hits_give_a_count_of_zero_and_no_extreme(self):
        (row,) = self.trace("place do count(), max(n)", count=0).aggregates
        self.assertEqual(row["values"]["count()"], 0)
        self.assertUnavailable(row["values"]["max(n)"], "no hits")

    def test_an_interval_prints_the_table_so_far(self):
        target = session.Ticks(self, 2, 30)
        tracer = session.attach(self, "--interval", "20ms", "tick do count()", pids=[target.pid])
        for total in (60, 120):
            target.run_round()
            session.wait_until(
                lambda: json.loads(tracer.stdout.readline())["values"]["count()"] == total
            )
        target.end()
        self.assertEqual(session.finish(tracer).aggregates[-1]["values"], {"count()": 120})

    def test_a_histogram_of_durations_has_bars_and_units(self):
        harness.require_root()
        result = harness.dwarftap(
            "trace",
            "libc!select%return do hist($duration)",
            "--",
            *harness.python(),
            "-c",
            "import select; select.select([], [], [], 0.02)",
        )
        self.assertRegex(result.stdout, r"\dm?s\b.* 1 .*[#█@]{10}")
