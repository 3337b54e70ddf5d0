"""Tables as people save them give the clean table's numbers, or a message that names the cause."""

import json

import numpy as np
import pytest

from armwright.errors import InputError
from armwright.identification.uncertainty import read_uncertainty
from armwright.tables import text as tables
from armwright.tables.columns import Columns, joint_headers
from armwright.tables.ros_yaml import read_yaml
from armwright.tables.table import read_table, write_table
from armwright.tables.toml import parse_toml

JOINTS = ("shoulder", "elbow")
Q = [[0.5, -1.25], [2.0, 0.003]]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return Columns(read_table(tmp_path / "t.csv"))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "q1,q2\n0.5,-1.25\n2,3e-3\n",
        "0.5,-1.25\n2,0.003",
        "# q1 q2\n0.5  -1.25\n# a note\n2 0.003\n",
        "\ufeffQ1;Q2\r\n0,5;-1,25\r\n;\r\n2;0,003\r\n",
        'q1,q2\n"0,5","-1,25"\n2,"0,003"\n',
        "sep=;\nq1;q2;\n0.5;\N{MINUS SIGN}1.25;\n2;0.003;\n",
        "Run 7, Monday\nRate,1000\n\n Elbow , Shoulder\n-1.25, 0.5\n\n0.003, 2\n",
        "My poses\n0.5\t-1.25\n2\t0.003\n",
        "label,q0,,q1\nhome,0.5,,-1.25\npick,2,,0.003\nTotal,2.5,,-1.247\n",
        ",shoulder.position,pos_elbow,qd1\n0,0.5,-1.25,n/a\n1,2,0.003,\n",
        "q[1] (mm),q2_cm\n500,-125\n2000,0.3\n",
        "q1,q2\nmm,[rad]\n500,-1.25\n2000,0.003\n",
        "q1,q2\n-,-\n0.5,-1.25\n2,0.003\n",
        "q2,q1\n,mm\n# first run\n-1.25,500\n0.003,2000\n",
        ",0,1\n0,0.5,-1.25\n1,2.0,0.003\n",
        "t,0,1\n0,0.5,-1.25\n1,2.0,0.003\n",
        ",0.5,,-1.25\n,2,,0.003\n",
        "q1,q2\n0.5,-1.25\nq1,q2\n2,3e-3\n",
        "```csv\nq1 [mm],q2\nmm,-\n５００．０,-1.25\n2000,0.003\n```\n",
        "pos_mm_1,pos_mm_2\n500,-1250\n2000,3\n",
        "Joint 1,Joint 2\r0.5,-1.25\r2,0.003\r",
    ],
)
def test_every_way_of_saving_gives_the_same_positions(read, text):
    np.testing.assert_allclose(read(text).require_joints(JOINTS), Q, rtol=1e-15)


def test_units_in_the_header_are_converted(read):
    columns = read("Time (ms),q1 [°],q2_deg,qd1 (deg/s),qd2 (rpm),x/mm\n250,90,-180,360,60,5\n")
    np.testing.assert_allclose(columns.joints(JOINTS), [[np.pi / 2, -np.pi]])
    np.testing.assert_allclose(columns.joints(JOINTS, "qd"), [[2 * np.pi, 2 * np.pi]])
    assert (columns.time(), columns.named("x", unit="m")) == (0.25, 0.005)
    assert columns.joints(JOINTS, "qdd") is None
    with pytest.raises(InputError, match="cannot convert 'deg' to m"):
        columns.joints(JOINTS, prismatic=np.array([False, True]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q1,q2\n1,2\n\n3,\n", r"line 4, column 2 \('q2'\): the cell is empty"),
        ("q1,q2\n1,nan\n3,4\n5,6\n", "line 2, column 2 .*'nan' is not a finite number"),
        ("q2 (deg),q1 (deg)\nFirst run\n1,2\n", "line 2, column"),
        ("x,2\n3,4\n5,6\n", "line 1, column 1: 'x'"),
        ("q1,q2\n1,2\n1_0,1e999\n", "line 3, column 1"),
        ("q1,q2\n1,2\n#N/A,#N/A\n", "line 3, column 1"),
        ("q1,q2\n0,5,1,5\n", "4 cells, where the header has 2"),
        ('q1,q2\n"1,234",2\n', "decimals or thousands"),
        ("q1;q2\n0,5;1\n1.234;2\n", "one decimal mark"),
        ("q1,q2,q3\n1,2,3\n", "the robot has 2 free joints"),
        ("q1,x\n1,2\n", "no column for 'q2'"),
        ("elbow,q1,q2\n1,2,3\n", "no column for 'shoulder'"),
        ("q1,q2,Q1\n1,2,3\n", "mean the same"),
        ("q1,q2,q1\n1,2,3\n", "mean the same"),
        ("q1 (furlong),q2\n1,2\n", "cannot convert 'furlong'"),
        ("q1 \ufffd,q2 \ufffd\n1,2\n", "cannot convert '\ufffd'"),
        ("q1 ?,q2 ?\n1,2\n", r"cannot convert '\?'"),
        ("0,1\n0.5,1.5\n", "line 1: 0,1 could be the columns' numbers"),
        ("1,2,3,4\n0.5,1.5,0,0\n", "could be the columns' numbers"),
        ("q1,,q2\n1,,x\n", r"column 3 \('q2'\)"),
        ("q1,q2\n1,2\n3", "line 3, column 2"),
        ("a,b\n1,2\n", "no columns for q"),
        ("1,2,3\n", "3 columns and no header"),
        ("q1,q2\n", "no row of numbers"),
        ("", "no row of numbers"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).require_joints(JOINTS)


@pytest.mark.parametrize("name", ["q{} °", "q{}º", "q{} ˚", "q{} <°>", "° q{}", "q{} [º]"])
def test_a_degree_sign_counts_however_it_is_typed(read, name):
    columns = read(f"{name.format(1)},{name.format(2)}\n90,180\n")
    np.testing.assert_allclose(columns.joints(JOINTS), [[np.pi / 2, np.pi]])


@pytest.mark.parametrize("joints", ["abcd", "1234"])
def test_the_header_of_pandas_is_no_row(read, joints):
    np.testing.assert_array_equal(read("0,1,2,3\n0.5,1.0,2.0,4.0\n").joints(joints), [[0.5, 1, 2, 4]])


def test_a_first_row_that_only_looks_like_that_header_is_data(read):
    assert len(read("".join(f"{i / 1000:g}\n" for i in range(60))).table.values) == 60
    for holes in "0,nan,nan", "0,,", "0,1,NA":
        assert len(read(f"{holes}\n0.1,0.5,2.5\n0.2,0.5,2.5\n").table.values) == 3


@pytest.mark.parametrize(
    "damage",
    [{"values": []}, {"values": [None]}, {"root": [[np.inf]]}, {"scalars": 2}, {"scalars": np.inf}],
)
def test_a_damaged_uncertainty_is_refused(tmp_path, damage):
    whole = {"format": "armwright-uncertainty", "version": 1, "names": ["a"], "scalars": 1}
    whole |= {"values": [1], "root": [[1]], "bounds": [[1]], "margins": [0]}
    (path := tmp_path / "a.json").write_text(json.dumps(whole))
    assert read_uncertainty(path).names == ("a",)
    path.write_text(json.dumps(whole | damage))
    with pytest.raises(InputError, match=r"damaged|not an uncertainty file"):
        read_uncertainty(path)


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1252", "line 3: byte 0xB0"), ("utf-16", "line 1: byte 0xFF")]
)
def test_other_encodings_are_refused_by_every_reader(tmp_path, encoding, words):
    (path := tmp_path / "a.uncertainty.json").write_bytes("a\r\n\r\nq1 °".encode(encoding))
    for reader in read_table, read_yaml, read_uncertainty, lambda x: parse_toml(x.read_bytes(), "", "", 1):
        with pytest.raises(InputError, match=f"{words} is not UTF-8"):
            reader(path)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("seed", range(4))
def test_blocks_of_lines_read_as_single_cells_do(read, monkeypatch, separator, seed):
    monkeypatch.setattr(tables, "_BYTES_AT_ONCE", 700)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(900, 5)).round(4)
    values[400:, 1:][rng.random((500, 4)) < 0.1 * seed] = np.nan
    rows = [["" if np.isnan(x) else str(x) for x in row] for row in values]
    rows = [[*row[:2], '"a\nb"' if i == 800 else "label", *row[2:]] for i, row in enumerate(rows)]
    lines = [["a", "b", "name", "c", "d", "e"], *rows[:600], ["# remark", *"12345"], [""] * 6, *rows[600:]]
    table = read("\n".join(map(separator.join, lines))).table
    np.testing.assert_array_equal(table.numbers([0, 1, 3, 4, 5], gaps=True), values)
    assert table.lines[-1] == 904
    if seed:
        first = np.isnan(values[:, 4]).argmax() + 2
        assert table.faults[5] == (first, "the cell is empty")


def test_missing_and_oversized_files(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(tables, "MOST_BYTES", 5)
    with pytest.raises(InputError, match="limit"):
        read("q1,q2\n1,2\n")


def test_written_tables_read_back_exactly_and_names_stay_text(tmp_path):
    names = ["=1+1", 'a,"b"', "관절", "A", "a"]
    values = np.random.default_rng(0).normal(size=(400, 10)) * 1e-5
    write_table(tmp_path / "t.csv", [*names, *joint_headers("qd", names)], values)
    assert (tmp_path / "t.csv").read_text(encoding="utf-8").startswith("'=1+1,")
    columns = Columns(read_table(tmp_path / "t.csv"))
    np.testing.assert_array_equal(np.hstack([columns.joints(names), columns.joints(names, "qd")]), values)
