"""The manual's examples run, and the docstrings describe the code as it is."""

import inspect
import re
from importlib import metadata
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import api_reference
import fastlr
from fastlr._models.keywords import ignored_keywords

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {name: getattr(fastlr, name) for name in fastlr.__all__}
CLASSES = [owner for owner in PUBLIC.values() if inspect.isclass(owner)]
METHODS = {method.__qualname__: method for cls in CLASSES for method in api_reference.methods(cls).values()}
# Results and exceptions are handed to users, who do not construct them.
CALLED = {name: owner for name, owner in PUBLIC.items() if inspect.isfunction(owner) or hasattr(owner, "fit")}


def python_blocks(page):
    """Each block, padded so that a traceback gives the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_api_reference_is_current():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.render(), "run `make docs`"


def documented_parameters(owner):
    """Each name in the Parameters section, with the text that gives its type and default."""
    section = api_reference.sections(inspect.getdoc(owner)).get("Parameters", "")
    return {name: kind for names, kind, _ in api_reference.items(section) for name in names.split(", ")}


@pytest.mark.parametrize("name", [*CALLED, *METHODS])
def test_docstring_agrees_with_signature(name):
    owner = (CALLED | METHODS)[name]
    assert inspect.getdoc(owner)
    documented = documented_parameters(owner)
    if name in METHODS and not documented:
        return
    actual = {key: p for key, p in inspect.signature(owner).parameters.items() if key != "self"}
    assert {key.lstrip("*") for key in documented} | set(ignored_keywords(owner)) == set(actual)
    for key, kind in documented.items():
        if default := re.search(r"default[ =](\S+)$", kind):
            assert eval(default[1]) == actual[key].default, key


@pytest.mark.parametrize("name", CALLED)
def test_docstring_has_an_example(name):
    assert ">>>" in api_reference.sections(inspect.getdoc(CALLED[name])).get("Examples", "")


def test_version_is_the_distributions():
    assert fastlr.__version__ == metadata.version("fastlr")
