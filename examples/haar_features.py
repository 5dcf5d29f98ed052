"""Chooses Haar features for face detection, as Viola and Jones did. Writes haar_features.png.

Each stump tests one feature, so boosting picks a few out of thousands. The pictures are
scikit-image's subset of Labeled Faces in the Wild (Huang, Ramesh, Berg and Learned-Miller, 2007).
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import lfw_subset
from skimage.feature import draw_haar_like_feature, haar_like_feature, haar_like_feature_coord
from skimage.transform import integral_image
from sklearn.model_selection import train_test_split

from stumpwise import AdaBoostClassifier

images, is_face = lfw_subset(), np.arange(200) < 100
shapes, kinds = haar_like_feature_coord(25, 25, ["type-2-x", "type-2-y", "type-3-x"])
# Neighbouring features are nearly the same, so a sample of them will do.
drawn = np.sort(np.random.default_rng(0).choice(len(kinds), 4000, replace=False))
shapes, kinds = shapes[drawn], kinds[drawn]
X = np.array(
    [haar_like_feature(integral_image(image), 0, 0, 25, 25, kinds, shapes) for image in images]
)
X, X_test, y, y_test = train_test_split(X, is_face, stratify=is_face, random_state=0)

model = AdaBoostClassifier(n_estimators=20).fit(X, y)
chosen = np.count_nonzero(model.feature_counts_)
accuracy = model.score(X_test, y_test)
print(f"{chosen} of {X.shape[1]:,} features get {accuracy:.0%} of new images right.")

face = images[is_face].mean(axis=0)
figure, axes = plt.subplots(1, 6, figsize=(9, 1.9), layout="constrained")
for ax, feature in zip(axes, np.argsort(-model.feature_importances_), strict=False):
    ax.imshow(draw_haar_like_feature(face, 0, 0, 25, 25, [shapes[feature]], alpha=0.3))
    ax.set_title(f"{model.feature_importances_[feature]:.0%}")
    ax.set_axis_off()
figure.savefig("haar_features.png")
