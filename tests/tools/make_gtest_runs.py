#!/usr/bin/env python3
"""Write a SYNTHETIC baseline and candidate run in the mlu-ops gtest formats, plus truth.json.

Standard library only; the same arguments give the same bytes.
Unchanged cases move by at most --noise; planted ones by 1.3x or more.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

OPS = [
    "abs",
    "div",
    "log",
    "sqrt",
    "fft",
    "nms",
    "ball_query",
    "roi_align_forward",
    "yolo_box",
    "poly_nms",
    "prior_box",
    "voxelization",
    "carafe_forward",
    "psamask_forward",
    "three_nn_forward",
    "box_iou_rotated",
]
PEAK_OPS, PEAK_GBS = 1.024e12, 307.2  # the figures an MLU370-X4 reports
PLANTS = dict(regressed=0.03, improved=0.03, missing=0.01, added=0.01, failed=0.01)
ENTITIES = {'"': "&quot;", "'": "&apos;", "\n": "&#x0A;"}
CRASH = "Unknown error: maybe exception raised, other info is lost."


def q(value):
    return '"' + escape(str(value), ENTITIES) + '"'


def attrs(mapping):
    return "".join(f" {k}={q(v)}" for k, v in mapping.items())


def plan(a):
    """One dict per case. Each side holds exactly a.n of them."""
    rng = random.Random(a.seed)
    counts = {k: max(1, round(a.n * share)) for k, share in PLANTS.items()}
    counts["crashed"] = a.crashes
    kinds = [k for k, c in counts.items() for _ in range(c)]
    kinds += ["same"] * (a.n + counts["added"] - len(kinds))
    rng.shuffle(kinds)
    cases = []
    for i, kind in enumerate(kinds):
        index, o = divmod(i, a.ops)
        op = OPS[o % len(OPS)] + (f"_v{o // len(OPS)}" if o >= len(OPS) else "")
        name = (f"{op}_" if a.unique_names else "") + f"case_{index}.prototxt"
        base = round(5 * 2000 ** rng.random(), 2)  # 5 us to 10 ms
        low, high = {"regressed": (1.3, 3), "improved": (1 / 3, 1 / 1.3)}.get(
            kind, (1 - a.noise, 1 + a.noise)
        )
        busy, idle = rng.uniform(0.005, 0.33 if kind == "improved" else 0.9), rng.uniform(0.01, 0.9)
        io, compute = (busy, busy * idle) if rng.random() < 0.7 else (busy * idle, busy)
        cases.append(
            dict(
                op=op,
                key=f"{op}/test_case/{name}",
                kind=kind,
                baseline=base,
                candidate=round(base * rng.uniform(low, high), 4),
                host=rng.uniform(5, 90),
                bytes=round(io * base * PEAK_GBS * 1e3),
                ops=round(compute * base * PEAK_OPS / 1e6),
                workspace=rng.choice((-1, -1, 4096, 1 << 20)),
                error=10 ** rng.uniform(-8, -5),
            )
        )
    return cases


def result(c, side, root, scale):
    """-> (recorded properties, failure reason or None)"""
    kind = c["kind"] if side == "candidate" else "same"
    t, name = c[side] * scale, c["key"].rsplit("/", 1)[1]
    p = {
        "caseId": name,
        "test_case_issue_key": "['SYNTHETIC-1']",
        "op_name": c["op"],
        "case_path": f"{root}/{c['key']}",
        "hardware_time_base": -1,
        name: -1,
        "workspace_size_mlu": c["workspace"],
        "hardware_time_mlu": t,
        "hardware_time_cv_mlu": 0,
        "hardware_time_mlu_by_layer": -1,
        "kernel_names_mlu": json.dumps({f"K_{c['op']}<float>": 1}),
        "interface_time_mlu": c["host"],
        "io_efficiency_mlu": c["bytes"] / (t * PEAK_GBS * 1e3),
        "compute_efficiency_mlu": c["ops"] * 1e6 / (t * PEAK_OPS),
        "baseline_mlu_hw_time_mlu": -1,
        "thistime_mlu_hw_time_mlu": -1,
        "hardware_time_promotion_mlu": 0,
        "hardware_time_promotion_ratio_mlu": -0.0,
        "workspace_size_gpu": -1,
        "hardware_time_gpu": -1,
        "io_efficiency_gpu": -1,
        "compute_efficiency_gpu": -1,
        "theory_ops": c["ops"],
        "theory_ios": c["bytes"],
        "compute_force": PEAK_OPS,
        "io_bandwidth": PEAK_GBS,
    }
    if kind == "crashed":  # an exception: every measurement keeps its default, no errors
        del p["kernel_names_mlu"]
        p = {k: v if isinstance(v, str) or "promotion" in k else -1 for k, v in p.items()}
    p = {k: v if isinstance(v, str) else f"{v:.10g}" for k, v in p.items()}
    if kind == "crashed":
        return p, CRASH
    error = 0.05 if kind == "failed" else c["error"]
    p.update(output_error_diff1=f"{error:e}", output_error_diff2=f"{error * 1.3:e}")
    reason = f"The error {error:e} of [output] is over DIFF1 threshold {3e-3:e}"
    return p, reason if kind == "failed" else None


def log_block(p, reason):
    def row(label, key, unit=""):
        return f"[{label:<23}]: {float(p[key]):.6g}{unit}"

    rows = [
        row("MLU Hardware Time", "hardware_time_mlu", " (us)"),
        row("MLU Interface Time", "interface_time_mlu", " (us)"),
        row("MLU IO Efficiency", "io_efficiency_mlu"),
        row("MLU Compute Efficiency", "compute_efficiency_mlu"),
        row("MLU Workspace Size", "workspace_size_mlu", " (Bytes)"),
        f"[{'MLU Kernel Name(s)':<23}]: {p.get('kernel_names_mlu', 'N/A')}",
        row("MLU TheoryOps", "theory_ops", " (Ops)"),
        row("MLU TheoryIOs", "theory_ios", " (Bytes)"),
        row("MLU ComputeForce", "compute_force", " (op/s)"),
        row("MLU IoBandWidth", "io_bandwidth", " (GB/s)"),
        row("GPU Hardware Time", "hardware_time_gpu", " (us)"),
        row("GPU IO Efficiency", "io_efficiency_gpu"),
        row("GPU Compute Efficiency", "compute_efficiency_gpu"),
        row("GPU Workspace Size", "workspace_size_gpu", " (Bytes)"),
    ]
    if "output_error_diff1" in p:
        rows += ["[Diffs]:", "[output]"] + [
            f"DIFF{i}: {p[f'output_error_diff{i}']}" for i in (1, 2)
        ]
    rows += (
        [reason, f"[^  FAILED ] {p['case_path']}"] if reason else [f"[^      OK ] {p['case_path']}"]
    )
    return "\n".join(rows)


def failure(p, reason):
    return "MLUOPGTEST: Errors found during test\n" + log_block(p, reason)


def tally(rows):
    return dict(tests=len(rows), failures=sum(r is not None for _, r in rows), disabled=0, errors=0)


def ident(op, i):
    return dict(
        name=f"mluOp/{i}",
        value_param=f'("{op}", {i})',
        status="run",
        time="0.01",
        classname=f"{op}/TestSuite",
    )


def write_xml(f, env, suites, old=False):
    head = tally([r for rows in suites.values() for r in rows])
    head.update(timestamp="2025-03-01T10:00:00", time="1", **env, name="AllTests")
    f.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites{attrs(head)}>\n')
    for op, rows in suites.items():
        f.write(f'  <testsuite name="{op}/TestSuite"{attrs(tally(rows))} time="1">\n')
        if not old:
            f.write(
                '    <properties>\n      <property name="project" value="SYNTHETIC" />\n    </properties>\n'
            )
        for i, (p, reason) in enumerate(rows):
            f.write(f"    <testcase{attrs(ident(op, i))}{attrs(p) if old else ''}>\n")
            if reason:
                text = "mlu_op_gtest.cpp:1\nFailed\n" + failure(p, reason)
                f.write(f'      <failure message={q(text)} type=""><![CDATA[{text}]]></failure>\n')
            if not old:
                body = "".join(f"<property name={q(k)} value={q(v)} />\n" for k, v in p.items())
                f.write(f"<properties>\n{body}</properties>\n")
            f.write("    </testcase>\n")
        f.write("  </testsuite>\n")
    f.write("</testsuites>\n")


def write_json(f, env, suites):
    doc = tally([r for rows in suites.values() for r in rows])
    doc.update(timestamp="2025-03-01T10:00:00Z", time="1s", **env, name="AllTests", testsuites=[])
    for op, rows in suites.items():
        tests = []
        for i, (p, reason) in enumerate(rows):
            tests.append({**ident(op, i), "status": "RUN", "time": "0.01s", **p})
            if reason:
                text = "mlu_op_gtest.cpp:1\nFailed\n" + failure(p, reason)
                tests[-1]["failures"] = [{"failure": text, "type": ""}]
        doc["testsuites"].append(
            dict(name=f"{op}/TestSuite", **tally(rows), time="1s", testsuite=tests)
        )
    json.dump(doc, f, indent=2)


def write_log(f, env, suites):
    every = [r for rows in suites.values() for r in rows]
    f.write(f"[==========] Running {len(every)} test cases from {len(suites)} test suites.\n")
    f.writelines(f"[{k:<23}]: {v}\n" for k, v in env.items())
    for op, rows in suites.items():
        f.write(f"[----------] {len(rows)} tests from {op}/TestSuite\n")
        for i, (p, reason) in enumerate(rows):
            test = f"{op}/TestSuite.mluOp/{i}"
            f.write(f"[ RUN      ] {test}\n")
            if reason:
                f.write(
                    f"mlu_op_gtest.cpp:1: Failure\nFailed\n{failure(p, reason)}\n"
                    f'[  FAILED  ] {test}, where GetParam() = ("{op}", {i}) (10 ms)\n'
                )
            else:
                f.write(f"{log_block(p, None)}\n[       OK ] {test} (10 ms)\n")
    bad = [p["case_path"] for p, reason in every if reason]
    f.write(f"[ SUMMARY  ] Total {len(every)} cases of {len(suites)} op(s).\n")
    f.write(
        f"{len(bad)} CASES FAILED:\n" + "".join(f"Failed: {b}\n" for b in bad)
        if bad
        else "ALL PASSED.\n"
    )


WRITERS = {
    "xml": write_xml,
    "attr.xml": lambda *a: write_xml(*a, old=True),
    "json": write_json,
    "log": write_log,
}


def main():
    ap = argparse.ArgumentParser(description=__doc__)
    ap.add_argument("out", type=Path)
    ap.add_argument("-n", type=int, default=1000, help="cases per side (at least 10)")
    ap.add_argument("--ops", type=int, default=50)
    ap.add_argument("--seed", type=int, default=0)
    ap.add_argument("--noise", type=float, default=0.02)
    ap.add_argument("--formats", nargs="+", choices=WRITERS, default=["xml"])
    ap.add_argument("--baseline-root", default="/data/zoo")
    ap.add_argument("--candidate-root", help="default: the baseline's")
    ap.add_argument(
        "--unique-names", action="store_true", help="prefix file names with the operator"
    )
    ap.add_argument("--crashes", type=int, default=0, help="candidate cases that threw (all -1)")
    ap.add_argument(
        "--repeats", type=int, default=1, help="above 1: a folder of run_<i> files per side"
    )
    ap.add_argument("--shuffle", action="store_true", help="a different case order in every file")
    ap.add_argument(
        "--write-cases",
        action="store_true",
        help="also create tiny .prototxt files under the roots",
    )
    a = ap.parse_args()
    if a.n < 10 or a.ops < 1 or a.repeats < 1 or not 0 <= a.crashes <= a.n // 2:
        ap.error("need n >= 10, ops >= 1, repeats >= 1 and 0 <= crashes <= n/2")
    roots = dict(baseline=a.baseline_root, candidate=a.candidate_root or a.baseline_root)
    cases = plan(a)
    for side, absent in (("baseline", "added"), ("candidate", "missing")):
        mine = [c for c in cases if c["kind"] != absent]
        env = dict(
            date="2025_03_01_10_00_00",
            mluop_version="1.5.0",
            mlu_platform="MLU370-X4[mtp_372.42]",
            job_limit="",
            cluster_limit="",
            commit_id="commit " + side[0] * 40,
            mluop_branch="* " + side,
            driver_version="5.10.33",
            cnrt_version="6.11.0",
            ip="192.0.2.1",
            repeat_count="1",
        )
        for r in range(a.repeats):
            if a.shuffle:
                random.Random(f"{a.seed}{side}{r}").shuffle(mine)
            scale = 1 + 0.002 * (r - (a.repeats - 1) / 2)  # mean and median are the true time
            suites = {}
            for c in mine:
                suites.setdefault(c["op"], []).append(result(c, side, roots[side], scale))
            for ext in a.formats:
                path = a.out / (f"{side}.{ext}" if a.repeats == 1 else f"{side}/run_{r}.{ext}")
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "w", encoding="utf-8", newline="\n") as f:
                    WRITERS[ext](f, env, suites)
        for c in mine if a.write_cases else ():
            path = Path(roots[side], c["key"])
            path.parent.mkdir(parents=True, exist_ok=True)
            tensor = (
                f"shape {{ dims: {c['bytes'] // 8 + 1} }} layout: LAYOUT_ARRAY dtype: DTYPE_FLOAT"
            )
            path.write_text(
                f'op_name: "{c["op"]}"\ninput {{ id: "input" {tensor} }}\n'
                f'output {{ id: "output" {tensor} }}\n'
            )
    truth = dict(
        roots=roots,
        counts=dict(sorted(Counter(c["kind"] for c in cases).items())),
        cases={
            c["key"]: dict(
                kind=c["kind"],
                baseline_us=None if c["kind"] == "added" else c["baseline"],
                candidate_us=None if c["kind"] in ("missing", "crashed") else c["candidate"],
            )
            for c in cases
        },
    )
    (a.out / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    print(json.dumps(truth["counts"]))


if __name__ == "__main__":
    main()
