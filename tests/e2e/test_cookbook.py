"""Runs each command of docs/cookbook.md on a real server, and checks its answer."""

import http.client
import re
import shlex
import signal
import socket
import subprocess

import harness
import servers
import session
from harness import functions

RECIPES = dict(re.findall(r"^### (.*?)\n.*?^\$ dwarftap trace (.*?)\n```",
                          (harness.ROOT / "docs/cookbook.md").read_text(), re.M | re.S))

NGINX_SETTINGS = """
daemon off; user root; worker_processes 2; pid pid; error_log stderr crit;
events {{}}
http {{ access_log off; client_body_temp_path bodies;
    server {{ listen 127.0.0.1:{port}; root .; }} }}
"""

APP = """
import gc, sqlite3
def find(key): return database.execute("select ? + 1", (key,)).fetchone()
database = sqlite3.connect(":memory:")
for key in range(25): find(key)
for _ in range(40): gc.collect(1)
"""


def recipe(question):
    return shlex.split(RECIPES[question].replace("\\\n", ""))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Server(harness.TestCase):
    def serve(self, *command):
        self.server = session.start(self, *command, cwd=self.folder, stdout=subprocess.DEVNULL)
        self.addCleanup(self.server.wait)
        self.addCleanup(self.server.terminate)
        session.wait_until(lambda: self.server.poll() is not None or is_listening(self.port))

    def ask(self, question):
        *arguments, option, pid = recipe(question)
        self.assertEqual([option, pid], ["-p", "$pid"])
        tracer = session.attach(self, *arguments, pids=[self.server.pid])
        self.work()
        tracer.send_signal(signal.SIGINT)
        return session.finish(tracer)

    def setUp(self):
        harness.require_root()
        self.folder, self.port = self.scratch(), free_port()


class Redis(Server):
    def setUp(self):
        super().setUp()
        self.serve(servers.redis(), "--bind", "127.0.0.1", "--port", self.port, "--save", "",
                   "--enable-debug-command", "yes")

    def work(self):
        with socket.create_connection(("127.0.0.1", self.port)) as client:
            replies = client.makefile("rb")
            for line in ("SET cart 1", "INCR cart", "INCR cart", "GET lost", "GET lost",
                         "SETRANGE blob 5000000 x", "DEBUG SLEEP 0.3", "BGSAVE"):
                client.sendall(line.encode() + b"\r\n")
                replies.readline()
        session.wait_until((self.folder / "dump.rdb").exists)

    def test_time(self):
        rows = self.ask("Which commands take the time?").table()
        self.assertEqual([rows[name, ]["count()"] for name in ("set", "incr", "get")], [1, 2, 2])
        self.assertGreaterEqual(rows["debug", ]["max($duration)"], 300e6)

    def test_slow_calls(self):
        self.assertIn("SLEEP", self.ask("Which calls were slow, and on what?").column("first"))

    def test_blocked(self):
        output = self.ask("What is blocking the server right now?")
        self.assertIn("debug", output.column("c->cmd->fullname"))

    def test_misses(self):
        rows = self.ask("Which keys are looked up and missing?").table()
        self.assertEqual({key: row["count()"] for (key,), row in rows.items()},
                         {"lost": 2, "cart": 1, "blob": 1})

    def test_allocation(self):
        (event,) = self.ask("Which request caused a large allocation?").events
        self.assertEqual([event["values"]["command"], event["values"]["key"]], ["setrange", "blob"])
        self.assertIn("setrangeCommand", functions(event))

    def test_save(self):
        self.assertCountEqual(self.ask("What does a background save write?").column("key"),
                              ["cart", "blob"])


class Nginx(Server):
    def setUp(self):
        super().setUp()
        (self.folder / "settings").write_text(NGINX_SETTINGS.format(port=self.port))
        (self.folder / "page").write_text("x" * 5000)
        self.serve(servers.nginx(), "-p", self.folder, "-c", "settings", "-e", "stderr")

    def work(self):
        """A request is logged after its reply, and before the next on its connection is read."""
        client = http.client.HTTPConnection("127.0.0.1", self.port)
        for path in ("/page", "/gone", "/page", "/page"):
            client.request("GET", path)
            client.getresponse().read()
        client.close()

    def test_served(self):
        values = self.ask("What is being served?").values
        self.assertEqual([(each["uri"], each["status"]) for each in values[:3]],
                         [("/page", 200), ("/gone", 404), ("/page", 200)])

    def test_sizes(self):
        rows = self.ask("How large are the responses of each status?").table()
        self.assertEqual(rows[404, ]["count()"], 1)
        self.assertEqual([bucket["min"] for bucket in rows[200, ]["hist(r->connection->sent)"]],
                         [4096])

    def test_failed_opens(self):
        (values,) = self.ask("Which files fail to open, and why?").values
        self.assertEqual(values, {"file": f"{self.folder}/./gone", "errno": 2})

    def test_decider(self):
        (event,) = self.ask("Who decided on that 404?").events
        self.assertIn("ngx_http_core_content_phase", functions(event))
        self.assertEqual(event["stack_end"], "complete")


class Python(harness.TestCase):
    def ask(self, question):
        *arguments, separator, python, script = recipe(question)
        self.assertEqual([separator, python], ["--", "python3.11"])
        folder = self.scratch()
        (folder / script).write_text(APP)
        return harness.trace(*arguments, command=[*harness.python(), script], cwd=folder)

    def test_sql(self):
        self.assertEqual(self.ask("Which SQL does a program run?").column("sql"), ["select ? + 1"])

    def test_functions(self):
        self.assertEqual(self.ask("Which Python functions are called most?").table(),
                         {("find",): {"count()": 25}, ("<module>",): {"count()": 1}})

    def test_collections(self):
        rows = self.ask("How often does each generation get collected?").table()
        self.assertGreaterEqual(rows[1, ]["count()"], 40)


class Page(harness.TestCase):
    def test_every_recipe_is_run(self):
        with open(__file__) as tests:
            self.assertCountEqual(re.findall(r'self\.ask\("(.*?)"\)', tests.read()), RECIPES)
