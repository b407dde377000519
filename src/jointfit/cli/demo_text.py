"""The demo of a small text classifier: the standard library's docstrings, by module."""

import ast
import sysconfig
from pathlib import Path

import click
from matplotlib.axes import Axes
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from jointfit.cli.demo_budget import compare
from jointfit.estimators import JointClassifier

BUDGET = 8192
# In floats, a linear model of this many words is somewhat over the budget.
FEW_WORDS = 100
MODULES = """asyncio calendar codecs email ftplib http imaplib inspect ipaddress logging mailbox
    pathlib tarfile threading typing unittest"""
DOCUMENTED = ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
QUESTION = "Wait until the coroutine is done, or cancel the task."


def docstrings() -> tuple[list[str], list[str]]:
    """Return the distinct docstrings of the `MODULES`, and the module of each. None is imported."""
    library, modules = Path(sysconfig.get_path("stdlib")), {}
    for name in MODULES.split():
        for file in sorted([*library.glob(f"{name}.py"), *library.glob(f"{name}/*.py")]):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, DOCUMENTED) and (text := ast.get_docstring(node)):
                    modules[text] = name
    return list(modules), list(modules.values())


def run(ax: Axes) -> None:
    """Fit the docstrings within the budget, and classify a new sentence."""
    texts, modules = docstrings()
    if not texts:
        click.echo("This Python has no sources of its standard library, so the text is left out.")
        ax.remove()
        return
    X, X_test, y, y_test = train_test_split(texts, modules, stratify=modules, random_state=0)
    click.echo(
        f"Text in 8 KiB: which of {len(set(y))} standard modules is a docstring from? "
        f"{len(y):,} training and {len(y_test):,} test rows."
    )
    terms = TfidfVectorizer(sublinear_tf=True)
    selector = SelectKBest(chi2, k=FEW_WORDS).fit(terms.fit_transform(X), y)
    best = selector.get_feature_names_out(terms.get_feature_names_out()).tolist()
    few_terms = clone(terms).set_params(vocabulary=best)
    peers = {
        "TF-IDF, LinearSVC": make_pipeline(terms, LinearSVC(random_state=0)),
        f"the same, best {FEW_WORDS} words": make_pipeline(few_terms, LinearSVC(random_state=0)),
    }
    model = JointClassifier(budget=BUDGET, random_state=0)
    compare(model, peers, (X, y), (X_test, y_test), ax)
    ax.set_title("Docstrings by module, in 8 KiB")
    click.echo(f'  "{QUESTION}" -> {model.predict([QUESTION])[0]}')
