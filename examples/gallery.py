"""Draw every picture of `jointfit.plot` for the digits, into gallery.png."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from jointfit import JointAutoencoder, JointClassifier, TraceNormClassifier, plot, trace_norm_path
from jointfit.stages import RBF, Linear

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.3, random_state=0)

steps = [RBF(2, n_centers=300), LogisticRegression(max_iter=1000)]
chain = JointClassifier(steps, random_state=0).fit(X, y)
autoencoder = JointAutoencoder([Linear(8), RBF(n_centers=200)], max_iter=5, random_state=0).fit(X)
path = trace_norm_path(TraceNormClassifier(tol=0.01, random_state=0), X, y, 12)

figure = Figure(figsize=(13, 8), layout="constrained")
axes = figure.subplots(2, 3).flat
plot.decision_map(chain, X_test, y_test, ax=axes[0])
plot.learning_curve(chain, ax=axes[1])
plot.reconstructions(autoencoder, X_test, n_images=4, ax=axes[2])
plot.class_embedding(path[6], ax=axes[3])
plot.spectrum(path[6], ax=axes[4])
plot.regularization_path(path, ax=axes[5])
figure.savefig("gallery.png", dpi=80)
