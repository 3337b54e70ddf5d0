"""Reading logs of 7 joints at 1 kHz: an hour in our own layout, and a minute in other programs'."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import Row, timed

HOUR, MINUTE = 3_600_000, 60_000


def run():
    warnings.simplefilter("ignore", aw.ArmwrightWarning)
    robot = aw.load("panda")
    with tempfile.TemporaryDirectory() as folder:
        for case, path in files(Path(folder), robot.joint_names):
            log, seconds = timed(aw.read_log, path, robot, repeats=2)
            if path.name == "hour.csv":
                table, peer = timed(np.loadtxt, path, delimiter=",", skiprows=1, repeats=2)
                np.testing.assert_array_equal(np.column_stack([log.t, log.q, log.tau]), table)
                yield Row(case, seconds, "np.loadtxt, which checks nothing", peer)
            else:
                yield Row(case, seconds)
            path.unlink()


def files(folder, names):
    import pyarrow.parquet
    import scipy.io

    values = np.random.default_rng(0).normal(size=(1000, 14))
    rows = [",".join(f"{x:.6f}" for x in row) for row in values]
    columns = [f"{word}{n}" for word in ("q", "tau") for n in range(1, 8)]
    joints = ",".join(names)

    def text(name, header, count, line):
        with open(folder / name, "w") as file:
            file.write(header)
            file.writelines(line(i, rows[i % 1000]) for i in range(count))
        return folder / name

    header = ",".join(["t", *columns]) + "\n"
    yield "an hour, CSV", text("hour.csv", header, HOUR, lambda i, row: f"{i / 1000},{row}\n")

    t, whole = np.arange(HOUR) / 1000, np.tile(values, (HOUR // 1000, 1))
    scipy.io.savemat(folder / "hour.mat", {"t": t, "q": whole[:, :7], "tau": whole[:, 7:]})
    yield "an hour, MATLAB", folder / "hour.mat"
    table = pyarrow.table({"t": t, **dict(zip(columns, whole.T, strict=True))})
    pyarrow.parquet.write_table(table, folder / "hour.parquet")
    yield "an hour, Parquet", folder / "hour.parquet"

    def two_topics(i, row):
        return f"{i / 1000},,{row}\n{(i + 0.5) / 1000},1.5{',' * 14}\n"

    series = [f"/joint_states/{name}/{word}" for word in ("position", "effort") for name in names]
    header = ",".join(["__time", "/force/z", *series]) + "\n"
    yield "a minute, PlotJuggler with a second topic", text("juggler.csv", header, MINUTE, two_topics)

    fields = [f"field.{word}{n}" for word in ("name", "position", "effort") for n in range(7)]
    header = ",".join(["%time", *fields]) + "\n"
    path = text("echo.csv", header, MINUTE, lambda i, row: f"{10**18 + i * 10**6},{joints},{row}\n")
    yield "a minute, rostopic echo -p", path
