import math
from html.parser import HTMLParser
from pathlib import Path

from tests.integration.jobs import script_job
from tests.integration.summaries import on_a_host, summarising_job, write_events
from trainops.runs.curves import from_events
from trainops.runs.events import event_files

MARKUP = '<img src=x onerror="alert(1)">'
HOOK = "http://127.0.0.1:9/hush"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, name):
        return [attributes for _, attributes in self.elements if attributes.get("class") == name]


def test_a_failure_is_explained_with_markup_as_text_and_without_secrets(cli):
    hosts = f"localhost ansible_connection=local\n[all:vars]\ntrainops_webhook={HOOK}\n"
    env = "--env", cli.write("own", {"hosts": hosts})
    script = f"""
        write(EventFileWriter(str(out / "<u>")), 1, simple({MARKUP!r}, 0.5))
        sys.exit("</pre><script>" + " ".join(sys.argv[1:]))
    """
    args = {"note": MARKUP, "hook": HOOK, "db_password": "opensesame"}
    job = summarising_job(cli, script, name="<marquee>", args=args)
    cli("deploy", *env, "--job", job, "--name", "<blink>", status=1)

    path = cli.json("report", "last", *env)["path"]

    page = Page(path)
    assert not {"img", "script", "marquee", "blink", "u", "link"} & {t for t, _ in page.elements}
    assert not {"src", "href", "onerror"} & {name for _, found in page.elements for name in found}
    for text in ("<marquee>", "<blink>", f"</pre><script>--note={MARKUP}", f"{MARKUP} by step"):
        assert text in page.text
    assert "replica_failed" in page.text
    assert "Fix the error in the last lines" in page.text
    assert "--hook=[hidden] --db_password=[hidden]" in page.text
    assert not [word for word in ("hush", "opensesame", "url(") if word in Path(path).read_text()]


def test_runs_on_a_host_are_compared_by_their_logs_and_settings(cli):
    env = on_a_host(cli)
    script = """
        rate = float(sys.argv[1].partition("=")[2])
        for step in range(1, 4):
            print(f"step = {step}, loss = {rate / step}")
        save()
    """
    job = script_job(cli, script, args={"rate": "${rate}", "depth": 2}, params={"rate": 3})
    cli("deploy", *env, "--job", job, "--name", "first")
    cli("deploy", *env, "--job", job, "--name", "second", "--param", "rate=6", "--set", "retries=1")
    out = cli.folder / "new/both.html"

    written = cli.json(
        "report", "first", *env, "--compare", "second", "--compare", "last", "--out", out
    )

    assert written == {"path": str(out), "runs": ["first", "second"]}
    page = Page(out)
    words = " ".join(page.text.split())
    assert "What differs first second params.rate ≠ 3 6 retries ≠ – 1 Results" in words
    assert "args.depth 2 2" in words
    assert "hosts server server" in words
    assert [line["d"].count(",") for line in page.having("curve")[:2]] == [3, 3]


def test_scalars_are_read_in_every_form_up_to_a_torn_record(tmp_path):
    script = """
        def tensor(tag, plugin=None, **fields):
            about = dict(metadata=dict(plugin_data=dict(plugin_name=plugin))) if plugin else {}
            return dict(tag=tag, tensor=fields, **about)
        first = EventFileWriter("train", filename_suffix=".z")
        for step in (0, 10, 20, 30):
            write(first, step, simple("old", step))
        write(first, 1, tensor("new", "scalars", dtype=1, tensor_content=struct.pack("<f", 0.5)))
        write(first, 2, tensor("new", dtype=1, float_val=[float("inf")]))
        write(first, 2**40, tensor("new", dtype=2, double_val=[0.1]))
        write(first, 1, tensor("weights", "histograms", dtype=1, float_val=[1]))
        resumed = EventFileWriter("train")
        for step in (20, 25, 26):
            write(resumed, step, simple("old", -step))
    """
    write_events(tmp_path, script)
    (resumed,) = (path for path in event_files(tmp_path) if path.suffix != ".z")
    resumed.write_bytes(resumed.read_bytes()[:-3])
    (tmp_path / "not.tfevents.at.all").write_bytes(b"\xff" * 100)

    curves = {(curve.source, curve.metric): curve.points for curve in from_events(tmp_path)}

    assert curves == {
        ("train", "old"): [(0, 0), (10, 10), (20, -20), (25, -25)],
        ("train", "new"): [(1, 0.5), (2, math.inf), (2**40, 0.1)],
    }


def test_each_restart_is_listed_with_what_it_cost_over_all_launches(cli):
    script = """
        tries = len(list(out.glob("try-*"))) + 1
        save(f"try-{tries}")
        sys.exit(tries if tries < 4 else save())
    """
    cli("deploy", "--job", script_job(cli, script, retries=1), status=1)
    run = cli.json("resume", "last")
    cli("report", "last", "--out", cli.folder / "report.html")

    causes = [(each["launch"], each["attempt"], each["reason"][-8:]) for each in run["restarts"]]
    assert causes == [(1, 1, "status 1"), (2, 1, "status 3")]
    assert run["seconds_lost"] == round(sum(each["seconds"] for each in run["restarts"]), 2) > 0
    page = (cli.folder / "report.html").read_text().partition("Time lost to restarts")[2]
    assert f"{run['seconds_lost']:.1f} s" in page
    assert "after attempt 1 of launch 2" in page
