import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jointfit
from jointfit import plot
from jointfit.stages import Linear

NAMES = np.array(["$a^$", "_b", "c\x1b"])


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.mark.parametrize(
    "model",
    [
        jointfit.JointClassifier([Linear(2), LogisticRegression()], max_iter=2, random_state=0),
        make_pipeline(StandardScaler(), jointfit.TraceNormClassifier(alpha_ratio=0.1)),
    ],
)
def test_each_point_lies_on_the_colour_of_its_prediction(model, hidden_classes, ax):
    X, y, X_new, _ = hidden_classes
    plot.decision_map(model.fit(X, NAMES[y]), X_new, ax=ax)
    dots, image = ax.collections[0], ax.images[0]
    left, right, bottom, top = image.get_extent()
    shares = (np.asarray(dots.get_offsets()) - [left, bottom]) / [right - left, top - bottom]
    across, up = np.rint(shares * (len(image.get_array()) - 1)).astype(int).T
    assert np.isclose(image.get_array()[up, across], dots.get_facecolors()[:, :3]).mean() > 0.98
    assert_allclose(np.sort(dots.get_offsets(), axis=0), np.sort(model.transform(X_new), axis=0))
    ax.figure.draw_without_rendering()  # as mathtext, the first name would raise
    assert {text.get_text() for text in ax.texts} == {"$a^$", "_b", "c "}


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_regressor_is_mapped_at_any_width_and_shaded_only_at_two(width, hidden_curve, ax):
    X, y, X_new, y_new = hidden_curve
    model = jointfit.JointRegressor([Linear(width), Ridge()], max_iter=0).fit(X, y)
    plot.decision_map(model, X_new, y_new, ax=ax)
    assert_allclose(np.sort(ax.collections[0].get_array()), np.sort(y_new[:, 0]))
    assert len(ax.images) == (width == 2)


def test_the_learning_curve_marks_the_kept_iterate_on_a_new_figure(hidden_classes):
    model = jointfit.JointClassifier([Linear(1), LogisticRegression()], max_iter=3, random_state=0)
    ax = plot.learning_curve(model.fit(*hidden_classes[:2]))
    pyplot.close(ax.figure)
    assert_allclose(ax.lines[0].get_ydata(), [-entry["validation"] for entry in model.history_])
    assert ax.lines[-1].get_xdata() == [model.best_iteration_]


def test_the_low_rank_pictures_show_the_fitted_values(hidden_classes):
    X, y, X_new, y_new = hidden_classes
    models = jointfit.trace_norm_path(jointfit.TraceNormClassifier(), X, y, 4)
    model, axes = models[-1], Figure(figsize=(30, 5)).subplots(1, 6)
    bars = plot.spectrum(model, ax=axes[0]).patches
    assert_allclose([bar.get_height() for bar in bars], model.singular_values_)
    plot.class_embedding(model, ["x", "y", "z"], ax=axes[1])
    places = {text.get_text(): text.xy for text in axes[1].texts}
    assert_allclose([places[name] for name in "xyz"], model.class_embedding_)
    strongest = plot.regularization_path(models, ax=axes[2]).lines[0].get_ydata()
    assert_allclose(strongest[[0, -1]], [model.singular_values_[0], 0])
    scores = plot.regularization_path(models, X_new, y_new, ax=axes[3]).lines[0].get_ydata()
    assert scores[0] == model.score(X_new, y_new)
    assert plot.learning_curve(model, ax=axes[4]).lines[0].get_ydata()[-1] == model.objective_
    chosen = jointfit.TraceNormClassifierCV(3, cv=2).fit(X, y)
    assert plot.regularization_path(chosen, ax=axes[5]).lines[1].get_xdata()[0] == chosen.alpha_


def test_reconstructions_are_images_when_the_columns_make_one(hidden_curve, ax):
    X = hidden_curve[0][:, :2] @ np.random.default_rng(0).random((2, 64))
    model = jointfit.JointAutoencoder([Linear(2), Linear()], max_iter=0).fit(X)
    given, rebuilt = np.split(plot.reconstructions(model, X, ax=ax).images[0].get_array(), 2)
    assert given.shape == (10, 100)
    assert given.std() > 0.05
    assert_allclose(given.compressed(), rebuilt.compressed(), atol=1e-3)
    model.fit(X[:, :5])
    dots = plot.reconstructions(model, X[:, :5], ax=Figure().subplots()).collections[0]
    assert_allclose(*np.asarray(dots.get_offsets()).T, atol=1e-2)
    with pytest.raises(ValueError, match="shape"):
        plot.reconstructions(model, X[:, :5], shape=(2, 2), ax=ax)


def test_a_picture_that_does_not_suit_the_model_says_what_it_needs(hidden_classes, ax):
    X, y, _, _ = hidden_classes
    empty = jointfit.TraceNormClassifier(alpha_ratio=2).fit(X, y)
    with pytest.raises(TypeError, match="needs an autoencoder"):
        plot.reconstructions(empty, X, ax=ax)
    with pytest.raises(ValueError, match="rank 0"):
        plot.decision_map(empty, X, ax=ax)
    with pytest.raises(ValueError, match="2 labels for 3"):
        plot.class_embedding(empty, ["a", "b"], ax=ax)
