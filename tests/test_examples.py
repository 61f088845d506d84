import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[1]


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return runpy.run_path(str(ROOT / "examples" / name))


def test_demo(monkeypatch, capsys):
    run("demo.py", monkeypatch)
    assert capsys.readouterr().out.count("× as fast, the same steps") == 2


def test_tutorial(monkeypatch, tmp_path):
    matplotlib.use("agg")
    names = run("tutorial.py", monkeypatch, str(tmp_path))
    plt.close("all")
    assert_allclose(names["descent"].coef_, names["ols"].coef_, atol=1e-5)
    assert names["ridge"].coef_.all()
    assert not names["lasso"].coef_.all()
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_the_tutorial_page_shows_the_script():
    script, page = (path.read_text("utf-8") for path in (ROOT / "examples/tutorial.py", ROOT / "docs/tutorial.md"))
    shown = "".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)).splitlines()
    assert len(shown) > 20
    assert set(shown) <= set(script.splitlines())


def test_parquet_stream(monkeypatch):
    assert_allclose(run("parquet_stream.py", monkeypatch)["model"].coef_, [1.5, 0.7], atol=0.01)
