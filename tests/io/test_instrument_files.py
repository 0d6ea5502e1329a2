import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.cli.arguments import in_options
from stokesbtd.io.calibration import read_calibration

MATRIX = np.array([[1, 0, 0, -1], [1, 0.309, 0, -0.951], [1, -0.155, 0.268, -0.951], [1, -0.155, -0.268, -0.951]])


def read(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    return sb.read_instrument(tmp_path / "p.csv")


@given(
    form=st.sampled_from([(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), ("   ", ",")]),
    title=st.sampled_from(["", "Instrument matrix, 532 nm\n\n", "# 1 2 3 4\n", "Calibrated 2024-05-01;;;\n"]),
    header=st.sampled_from([None, ["s0", "s1", "s2", "s3"], ["I", "Q", "U", "V"], ["a", "b", "c", "d"]]),
    names=st.sampled_from([None, ["ext", "E0", "E60", "E120"], ["1", "2", "3", "4"]]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    quote=st.sampled_from(["", '"']),
)
def test_every_spelling_gives_the_same_matrix(tmp_path_factory, form, title, header, names, ending, mark, quote):
    separator, point = form
    rows = [[f"{value:g}".replace(".", point) for value in row] for row in MATRIX]
    if names:
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    if header:
        rows.insert(0, ["frame"] * bool(names) + header)
    text = mark + title + ending.join(separator.join(quote + cell + quote for cell in row) for row in rows)
    np.testing.assert_array_equal(read(tmp_path_factory.mktemp("matrix"), text), MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        "angle,s0,s1,s2\n0,.5,.5,0\n45,.5,0,.5\n90,.5,-.5,0\n",
        "S2;S1;S0;note\n0;0,5;0,5;first\n0,5;0;0,5\n0;\N{MINUS SIGN}0,5;0,5;last one\n",
        '"s0" "s1" "s2"\n"1" 0.5 0.5 0\n"2" 0.5 0 0.5\n"3" 0.5 -0.5 0\n',
        "[[0.5, 0.5, 0],\n [0.5, 0, 0.5],\n [0.5, -0.5, 0]]\n",
        "0.5 0.5 0;\n0.5 0 0.5;  # diagonal\n5e-1 -5E-01 +0;\n",
        ',,,\n,"0,5","0,5",0\n,"0,5",0,"0,5"\n,,,\n,"0,5","-0,5",0\n,,,\n',
        ",0,1,2\n0,0.5,0.5,0\n1,0.5,0,0.5\n2,0.5,-0.5,0\n",
        "0,1,2\n0.5,0.5,0\n0.5,0,0.5\n0.5,-0.5,0\n",
        "swing,0.05\ns0,s1,s2\nH,0.5,0.5,0\nD,0.5,0,0.5\nV,0.5,-0.5,0\nTotal,1.5,0,0.5\nMeasured on day 3\n",
    ],
)
def test_other_layouts(text, tmp_path):
    np.testing.assert_array_equal(read(tmp_path, text), [[0.5, 0.5, 0], [0.5, 0, 0.5], [0.5, -0.5, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#DIV/0!,0,0,1\n1,1,0,0\n1,0,1,0\n1,-1,0,0\n", "Line 1 .* '#DIV/0!'"),
        ("", "no rows of numbers"),
        (",H,D,V\ns0,0.5,0.5,0.5\ns1,0.5,0,-0.5\ns2,0,0.5,0\n", "one row a frame"),
        ("1,000;0.5;0\n1,000;0;0.5\n1,000;-0.5;0\n", "one decimal mark"),
        ("1,0,0,1\n1,0,,1\n1,1,0,0\n1,0,1,0\n", "Line 2 .* nothing"),
        ("1,0,0,1\n1,1,0,0\n1,0,1,0\n1,0,O,1\n", "Line 4 .* 'O'"),
        ("1,0,0,1\n1,1,0,0\n1,0,1,0\n1,-1,0,0\n1\n", "Line 5 .* nothing"),
        ("1,0,0,1\n1,1,0,0\n1,0,1,0\n1,-1,0,0\n1,#REF!,#REF!,#REF!\n", "Line 5 .* '#REF!'"),
        ("1,0,0,nan\n1,1,0,nan\n1,0,1,nan\n", "Line 1 .* 'nan'"),
        ("s0,s1,s2\n0,5,0,5,0\n0,5,0,0,5\n0,5,-0,5,0\n", "semicolons"),
        ("0,0.5,0.5,0\n45,0.5,0,0.5\n90,0.5,-0.5,0\n135,0.5,0,-0.5\n", "header"),
        ("s0,s1,s2,s3\n0,0.5,0.5,0\n45,0.5,0,0.5\n90,0.5,-0.5,0\n135,0.5,0,-0.5\n", "looks like angles"),
        ("1 1 1 1 1 1\n1 -1 0 0 0 0\n0 0 1 -1 0 0\n0 0 0 0 1 -1\n", r"\(4, 6\).*one row a frame"),
        ("1,0,0\n" * 200000, "above the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_file_names_the_cause(text, message, tmp_path):
    with pytest.raises(sb.InputError, match=message):
        read(tmp_path, text)


def test_npy_matrix(tmp_path):
    np.save(tmp_path / "p.npy", MATRIX)
    np.testing.assert_array_equal(sb.read_instrument(tmp_path / "p.npy"), MATRIX)


def calibration(tmp_path, content):
    (tmp_path / "metadata.txt").write_text(json.dumps(content, indent=1), "utf-8-sig")
    return tmp_path / "metadata.txt"


WAVEORDER = {"Calibration scheme": "4-State", "Swing (waves)": 0.1, "Wavelength (nm)": 532, "Black level": 101.5}
RECORDER = {"Acquired Using": "4-State", "Swing (fraction)": 0.1, "Wavelength (nm)": 532, "BlackLevel": 101.5}
POLACQUISITION = {"~ Acquired Using": "4-Frame", "~ Swing (fraction)": "0.1", "~ Wavelength (nm)": 532}
POLACQUISITION |= {"~ BlackLevel": 101.5}


@pytest.mark.parametrize(
    ("content", "family"),
    [
        ({"Summary": {"Timestamp": "today"}, "Calibration": WAVEORDER, "Notes": None}, "qlipp"),
        ({"Summary": RECORDER}, "qlipp"),
        ({"Summary": POLACQUISITION, "FrameKey-0-0-0": {}}, "polscope"),
        ({"Summary": POLACQUISITION | {"[LCA_Ext, LCB_Ext]": [0.25, 0.5]}}, "qlipp"),
    ],
)
def test_calibration_dialects(content, family, tmp_path):
    path = calibration(tmp_path, content)
    found = read_calibration(path)
    assert (found.family, found.n_frames, found.swing, found.wavelength, found.dark) == (family, 4, 0.1, 532, 101.5)
    np.testing.assert_array_equal(sb.read_instrument(path), getattr(sb.instruments, family)(swing=0.1, n_frames=4))
    with pytest.raises(sb.InputError, match="calibrates 4 frames but the input has 5") as refusal:
        found.matrix(5)
    assert "channels" not in str(refusal.value)  # four of those five are not the four of this scheme
    assert found.notes == ()


@pytest.mark.parametrize(
    ("mirror", "reference", "options"),
    [("Yes", 0, "--flip"), ("No", "-30", "--offset 150"), (True, 30, "--flip --offset 150"), ("No", 0, None)],
)
def test_orientation_settings_are_named_with_their_options(mirror, reference, options, tmp_path):
    summary = POLACQUISITION | {"~ Mirror": mirror, "~ Azimuth Reference (degrees)": reference}
    notes = read_calibration(calibration(tmp_path, {"Summary": summary})).notes
    assert [f"give {options};" in in_options(note) for note in notes] == ([True] if options else [])


def test_null_values(tmp_path):
    path = calibration(tmp_path, {"Calibration": dict.fromkeys(WAVEORDER) | {"Swing (waves)": 0.05}})
    found = read_calibration(path)
    assert (found.n_frames, found.wavelength, found.dark) == (None, None, None)
    assert sb.read_instrument(path, n_frames=5).shape == (5, 4)
    with pytest.raises(sb.InputError, match="4 or 5"):
        sb.read_instrument(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"Calibration": WAVEORDER | {"Swing (waves)": None}}, "no swing"),
        ({"Calibration": WAVEORDER | {"Black level": "high"}}, "black level as 'high'"),
        ({"Calibration": [1]}, "damaged"),
        ({"other": 1}, "no swing"),
    ],
)
def test_bad_calibrations(content, message, tmp_path):
    with pytest.raises(sb.InputError, match=message):
        sb.read_instrument(calibration(tmp_path, content))
