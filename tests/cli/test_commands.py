"""The commands as a user types them: their output, their errors and their exit status."""

import gzip
import json
import os
import pty
import shlex
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from conftest import DATA, ROOT, UNSTALL, ask, codes, pair, run

FUSE = pair("fuse.before")
PLAIN = gzip.decompress(pair("wave.before").read_bytes())


def on_terminal(*words, **environment):
    leader, follower = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run([UNSTALL, *words], stdout=follower, env=inherited | {"TERM": "xterm"} | environment, check=True)
    return os.read(leader, 1 << 16)


def nsys_export(path, *statements):
    with sqlite3.connect(path) as database:
        database.executescript((DATA / "nsys.sql").read_text() + ";".join(statements))
    return path


def test_json_has_the_contracts_keys():
    report = ask("report", FUSE)
    assert report["schema"] == 1
    assert set(report["totals"]) >= {"kernels", "copies", "memsets", "kernel_ns", "busy_ns"}
    assert set(report["steps"]) >= {"count", "source", "median_ms", "p99_ms", "max_ms", "replayed_median_ms"}
    keys = "kind range kernel source saving_ms once_ms bound fix advice evidence"
    assert set(report["findings"][0]) >= set(keys.split())
    assert set(report["kernels"][0]) >= {"name", "calls", "total_ns", "occupancy_percent", "limiter"}
    assert report["findings"][0]["range"] == "collect_gaussian_parameters > interpolate"


def test_a_remedy_for_a_small_finding_is_not_the_next_command():
    trace = ROOT / "bench/programs/recordings/classifier.unstall"
    assert [each["kind"] for each in ask("report", trace)["findings"][:2]] == ["misaligned-matmul", "tiny-kernels"]
    assert run("report", trace).stdout.splitlines()[-1].startswith("Next: unstall whatif")


def test_next_command_works_and_agrees_with_the_plan():
    shutil.copy(FUSE, "it's a trace")
    *_, simulate, last = run("report", "it's a trace").stdout.splitlines()
    assert last == "Next: unstall try -- COMMAND"
    words = shlex.split(simulate.removeprefix("To simulate a fix: "))
    assert words[:2] == ["unstall", "whatif"]
    prediction = ask(*words[1:])
    assert prediction["predicted_ms"] == ask("report", FUSE)["plan"][0]["step_ms"]
    assert prediction["predicted_unrecorded_ms"] <= prediction["predicted_ms"] < prediction["measured_ms"]


def test_colour_only_on_a_terminal_and_without_no_color():
    assert b"\x1b[" in on_terminal("report", FUSE)
    assert b"\x1b" not in on_terminal("report", FUSE, NO_COLOR="1")
    assert "\x1b" not in run("report", FUSE).stdout


def test_names_never_reach_the_terminal_as_escapes():
    Path("t.json").write_bytes(
        PLAIN.replace(b'"shade"', b'"\\u001b[2J\\u009b\\u202eshade"').replace(b"render", b"\\u0007")
    )
    commands = [["report", "t.json"], ["whatif", "t.json", "--fix", "balance@x"], ["diff", FUSE, "t.json"]]
    for words in [*commands, ["check", "t.json", "--forbid", "partial-wave"], ["report", "t.json", "--json"]]:
        result = run(*words)
        assert not set(result.stdout + result.stderr) & set("\x1b\x9b\u202e\x07")
    assert ask("report", "t.json")["kernels"][0]["name"] == "\x1b[2J\x9b\u202eshade"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["whatif", FUSE, "--fix", "fuse@interpolat"], "near names: interpolate"),
        (["whatif", FUSE, "--fix", "speedup=2@nvjot"], "no kernel has that name"),
        (["whatif", FUSE, "--fix", "no-sync@interpolate"], "no syncs there"),
        (["whatif", FUSE, "--fix", "pin"], "no pageable copies"),
        (["whatif", FUSE, "--fix", "melt"], "The fixes are"),
        (["whatif", FUSE, "--fix", "connections=0"], "from 1 to 32"),
        (["whatif", FUSE], "--fix is required"),
        (["report", FUSE, "--step", "rendr"], "near names: render"),
        (["report", FUSE, "--from", "soon"], "no length of time"),
        (["report", FUSE, "--from", "2", "--to", "1"], "later than"),
        (["report", FUSE, "--process", "9"], "no process"),
        (["check", FUSE], "nothing to check"),
        (["check", FUSE, "--forbid", "gremlins"], "tiny-kernels"),
        (["check", FUSE, "--max-regression", "5"], "--baseline"),
        (["diff", FUSE], "--help"),
        (["record"], "required"),
    ],
)
def test_usage_errors(words, says):
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert says in result.stderr


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (b"", "empty"),
        (b"name,ms\nshade,4\n", "begins with"),
        (b'{"name": "left-pad"}', "traceEvents"),
        (b"[1, 2, 3]", "no trace events"),
        (b'{"traceEvents": [' + b"[" * 100_000, "nests deeper"),
        (b'{"traceEvents": [{"name": "' + b"x" * (17 << 20), "16 MiB"),
        (gzip.compress(PLAIN)[:40], "cut off"),
        (b"SQLite format 3\0" + b"?" * 2000, "SQLite"),
        (b"NVIDIA Tegra Profiler Report 2025", "nsys export --type sqlite --output input.sqlite input"),
        (gzip.compress(b"NVIDIA Tegra Profiler Report 2025"), "unpack it as trace.nsys-rep and run: nsys export"),
        (b"U3w[END]NVIDIA Nsight Systems Stream 2025.3.1.0", "QdstrmImporter"),
        (b"\x89UNSTALL\r\n\x1a\n\x02\0\0\0", "upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input(contents, says):
    Path("input").write_bytes(contents)
    result = run("report", "input", env={"PATH": "/nowhere"})
    assert (result.returncode, result.stdout) == (3, "")
    assert result.stderr.startswith("unstall: input: ")
    assert says in result.stderr


def test_missing_file():
    result = run("report", "absent.json")
    assert (result.returncode, "No such file" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: gzip.compress(data[:5000]) + gzip.compress(data[5000:]) + b"\0" * 512,
        lambda data: gzip.compress(gzip.compress(data)),
        lambda data: subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout,
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps(json.loads(data)["traceEvents"][::-1], sort_keys=True).encode(),
        lambda data: json.dumps(json.loads(data, parse_float=str, parse_int=str)).encode(),
    ],
    ids=["members", "twice", "zstd", "utf-16", "reversed", "strings"],
)
def test_same_trace_in_another_form(wrap):
    Path("trace.sqlite").write_bytes(wrap(PLAIN))
    expected, report = ask("report", pair("wave.before")), ask("report", "trace.sqlite")
    assert (report["totals"], report["steps"], codes(report)) == (expected["totals"], expected["steps"], {})


def test_pipe():
    result = run("report", "/dev/stdin", "--json", input=PLAIN.decode())
    assert json.loads(result.stdout)["totals"]["kernels"] == 5


def test_window():
    assert ask("report", pair("wave.before"), "--from", "4ms", "--to", "0.0146")["steps"]["count"] == 2


def test_no_gpu_work():
    Path("t.json").write_text('{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::add", "ts": 1, "dur": 2}]}')
    result = run("report", "t.json")
    assert (result.returncode, result.stdout.startswith("No GPU work")) == (0, True)
    assert run("check", "t.json", "--max-step-ms", "5").returncode == 1


class TestNsys:
    def test_totals_occupancy_and_secrets(self):
        report = ask("report", nsys_export("a?b#c.db"))
        assert report["totals"] == {"kernels": 2, "copies": 1, "memsets": 0, "kernel_ns": 120_000, "busy_ns": 165_000}
        assert [(each["pid"], each["device"]) for each in report["processes"]] == [(100, "Test GPU"), (200, "Test GPU")]
        assert (report["kernels"][0]["occupancy_percent"], report["findings"][0]["kind"]) == (25, "vram-pressure")
        assert codes(report) == {}
        assert "never-shown" not in json.dumps(report)
        assert os.listdir() == ["a?b#c.db"]

    def test_any_table_may_be_missing(self):
        tables = sqlite3.connect(nsys_export("all")).execute("SELECT name FROM sqlite_master").fetchall()
        for (table,) in tables:
            report = ask("report", nsys_export(table, f"DROP TABLE {table}"))
            assert report["totals"]["kernels"] == (0 if table.endswith("KERNEL") else 2)

    def test_endless_view_is_not_run(self):
        view = (
            "CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE r(start) AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT * FROM r"
        )
        assert ask("report", nsys_export("t", "DROP TABLE NVTX_EVENTS", view))["totals"]["kernels"] == 2

    def test_compressed(self):
        Path("t.gz").write_bytes(gzip.compress(Path(nsys_export("t")).read_bytes()))
        assert ask("report", "t.gz")["totals"]["kernels"] == 2

    @pytest.mark.parametrize("pack", [bytes, gzip.compress])
    def test_report_is_exported_through_nsys(self, pack):
        Path("nsys").write_text(f"""#!/bin/sh
[ "$1 $2 $3 $4" = "export --type sqlite --output" ] && /bin/grep -q ^NVIDIA "$6" && /bin/cp {nsys_export("t")} "$5"
""")
        Path("nsys").chmod(0o755)
        Path("run").write_bytes(pack(b"NVIDIA Tegra Profiler Report 2025"))
        assert json.loads(run("report", "run", "--json", env={"PATH": os.getcwd()}).stdout)["totals"]["kernels"] == 2


def test_folder_of_ranks_with_a_stray_file():
    for rank in (2, 10):
        Path(f"trace-rank{rank}.json").write_bytes(PLAIN)
    Path("notes.txt").write_text("hello")
    report = ask("report", ".")
    assert ([each["rank"] for each in report["processes"]], codes(report)) == ([2, 10], {"skipped-file": 1})
    assert run("report", "trace-rank2.json", "notes.txt").returncode == 3


def test_diff():
    changes = ask("diff", FUSE, pair("fuse.after"))
    assert changes["step"]["verdict"] == "faster"
    assert {each["name"]: each["verdict"] for each in changes["ranges"]}["interpolate"] == "faster"
    kernels = ask("diff", pair("sync.before"), pair("sync.after"))["kernels"]
    verdicts = {each["name"]: (each["verdict"], each["count_after"]) for each in kernels}
    assert (verdicts["spin_kernel"], verdicts["Memcpy DtoH"]) == (("noise", 6), ("faster", 0))
    assert "interpolate" in run("diff", FUSE, pair("fuse.after")).stdout
    assert "within noise" in run("diff", FUSE, FUSE).stdout


@pytest.mark.parametrize(
    ("options", "status", "says"),
    [
        (["--max-step-ms", "6"], 0, "within"),
        (["--max-step-ms", "5"], 1, "5.755 ms, over"),
        (["--max-step-ms", "6", "--max-p99-ms", "5.76"], 1, "p99"),
        (["--max-regression", "10%", "--baseline", pair("fuse.after")], 1, "regression"),
        (["--max-regression", "0", "--baseline", FUSE], 0, "+0.0%"),
        (["--forbid", "watchdog", "--forbid", "tiny-kernels"], 1, "interpolate"),
        (["--forbid", "watchdog"], 0, "no watchdog"),
    ],
)
def test_check(options, status, says):
    result = run("check", *options, FUSE)
    assert (result.returncode, says in result.stdout) == (status, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", "record report"),
        ("report trace --h", "--help --html"),
        ("export trace --format ''", "perfetto sqlite"),
        ("whatif trace --fix no-", "no-sync"),
        ("probe l", "latency link"),
        ("report ''", ""),
        ("record -- python --v", ""),
    ],
)
def test_completion(typed, offered):
    call = f'COMP_WORDS=(unstall {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _unstall; echo "${{COMPREPLY[*]}}"'
    result = subprocess.run(["bash"], input=run("completion", "bash").stdout + call, capture_output=True, text=True)
    assert result.stdout == offered + "\n"
