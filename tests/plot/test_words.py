import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jointfit import JointClassifier, plot
from jointfit.stages import Codebook, Filters, Linear, Pooled, Prototypes

X = np.random.default_rng(0).random((60, 64)) * np.arange(1, 65)
NAMES = np.array(["b", "$a^$"])[np.arange(60) % 2]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def assert_first_tile_shows(ax, picture):
    height, width = picture.shape[:2]
    tile = np.asarray(ax.images[0].get_array())[1 : 1 + height, :width]
    assert np.corrcoef(tile.ravel(), picture.ravel())[0, 1] > 0.98


def test_words_of_a_sequence_have_time_across(ax):
    steps = [Pooled(Codebook(5), (16, 4), 3), LogisticRegression()]
    model = JointClassifier(steps, max_iter=0, random_state=0).fit(X, NAMES)
    first = model.named_steps_["pooled"].stage_.words_[0]
    assert plot.words(model, ax=ax) is ax
    assert_first_tile_shows(ax, first.reshape(3, 4).T)


def test_three_channels_are_colours(ax):
    stage = Pooled(Codebook(4, random_state=0), (5, 4, 3), 2).fit(X[:, :60])
    assert_first_tile_shows(plot.words(stage, ax=ax), stage.stage_.words_[0].reshape(2, 2, 3))


def test_centres_are_drawn_in_the_units_of_the_rows(ax):
    model = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).fit(X)
    first = X[model[1].labels_ == 0].mean(axis=0)
    assert_first_tile_shows(plot.words(model, ax=ax), first.reshape(8, 8))


def test_prototypes_are_sorted_under_their_classes(ax):
    model = JointClassifier([Prototypes(n_prototypes=4)], max_iter=0).fit(X, NAMES)
    plot.words(model, shape=(4, 16), ax=ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == ["$a^$", "$a^$", "b", "b"]


def test_words_of_a_table_are_the_lines_of_a_heat_map(ax):
    stage = Codebook(5).fit(X[:, :7])
    image = plot.words(stage, ax=ax).images[0].get_array()
    assert_allclose(image, StandardScaler().fit_transform(stage.words_))


def test_a_wrong_shape_and_a_model_without_words_are_refused(ax):
    with pytest.raises(ValueError, match="no picture of 64 values"):
        plot.words(Codebook(2).fit(X), shape=(3, 3), ax=ax)
    with pytest.raises(TypeError, match="this Linear has none"):
        plot.words(Linear().fit(X, X[:, 0]), ax=ax)


def test_filters_peak_at_the_frequency_of_their_taps(ax):
    stage = Filters(2, length=32, frame=32).fit(np.random.default_rng(0).normal(size=(9, 64, 1)))
    stage.filters_ = np.cos(2 * np.pi * np.outer([0.3, 0.125], np.arange(32)))[:, :, None]
    lines = plot.filters(stage, rate=800, ax=ax).lines
    peaks = [line.get_xdata()[line.get_ydata().argmax()] for line in lines]
    np.testing.assert_allclose(peaks, [100, 240], atol=2)
    with pytest.raises(TypeError, match="needs filters"):
        plot.filters(Codebook(2).fit(np.eye(4)), ax=ax)
