import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import jointfit
from jointfit.export import data_bytes
from jointfit.stages import Codebook, Dense, Pooled

IMAGES = np.random.default_rng(0).standard_normal((12, 7, 6, 2)).astype("f") * [1, 30] + [0, 50]
IMAGES[1, 5:] = IMAGES[2, :, 4:] = IMAGES[3, 2:] = IMAGES[3, :, 3:] = np.nan


@pytest.mark.parametrize(
    "stage",
    [
        Pooled(Codebook(3, coding="hard"), (7, 6, 2), (3, 2), stride=(1, 2), regions=(2, 3)),
        Pooled(Dense(3, activation="tanh"), (7, 6, 2), 2, regions=2, pooling="max"),
    ],
    ids=["hard", "dense"],
)
def test_exports_pool_padded_images_and_refuse_other_gaps(stage, exports, compiler):
    X, faulty = IMAGES.reshape(12, -1), IMAGES[:4].copy()
    faulty[0, 3, 2] = faulty[1, 0] = faulty[2] = np.nan
    stage.fit(IMAGES)
    for run in exports.in_onnx, lambda *given: exports.in_c(*given, exports.SANITISERS):
        found = run(stage, IMAGES, np.vstack([faulty.reshape(4, -1), X]))
        assert exports.is_refused(found)[:4] == [True, True, True, False]
        assert_allclose(found["transform"][4:], stage.transform(X), atol=1e-4)


def test_onnx_takes_rows_in_the_shape_of_the_sample():
    stage = Pooled(Codebook(3), (7, 6, 2), 2).fit(IMAGES)
    session = onnxruntime.InferenceSession(jointfit.to_onnx(stage, IMAGES).SerializeToString())
    assert_allclose(session.run(None, {"X": IMAGES})[0], stage.transform(IMAGES), atol=1e-6)


def test_the_windows_take_no_constant_data():
    stage = Pooled(Codebook(3, coding="sparse"), (7, 6, 2), 2, regions=2).fit(IMAGES)
    assert data_bytes(stage, IMAGES[:1]) == 4 * (stage.stage_.words_.size + 2 + 2 + 1)
