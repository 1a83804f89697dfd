"""A random crop, mirroring and colours for one training image."""

import tensorflow as tf

CROPPED_SHARE = 0.8


def augment(
    image: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor, size: tuple[int, int]
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Crop, mirror and recolour to pixels of 0 to 1. A box stays if the crop has its centre."""
    window = tf.cond(
        tf.random.uniform([]) < CROPPED_SHARE,
        lambda: _window(image, boxes),
        lambda: tf.constant([0.0, 0.0, 1.0, 1.0]),
    )
    # A window whose left is beyond its right mirrors both the image and the boxes.
    window = tf.where(tf.random.uniform([]) < 0.5, window, tf.gather(window, [0, 3, 2, 1]))
    image = tf.image.crop_and_resize(image[None], window[None], [0], size)[0] / 255

    corners = (tf.reshape(boxes, [-1, 2, 2]) - window[:2]) / (window[2:] - window[:2])
    centres = tf.reduce_mean(corners, 1)
    keep = tf.reduce_all((centres > 0) & (centres < 1), 1)
    boxes = tf.concat([tf.reduce_min(corners, 1), tf.reduce_max(corners, 1)], 1)
    return _recolour(image), tf.clip_by_value(boxes, 0, 1)[keep], classes[keep]


def _window(image: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """A part of the image that holds at least half of some box."""
    _, _, window = tf.image.sample_distorted_bounding_box(
        tf.shape(image),
        boxes[None],
        min_object_covered=0.5,
        aspect_ratio_range=(0.5, 2),
        area_range=(0.1, 1),
        use_image_if_no_bounding_boxes=True,
    )
    return tf.reshape(window, [4])


def _recolour(image: tf.Tensor) -> tf.Tensor:
    image = tf.image.random_saturation(tf.image.random_hue(image, 0.05), 0.5, 1.5)
    image = tf.image.random_brightness(tf.image.random_contrast(image, 0.5, 1.5), 0.125)
    return tf.clip_by_value(image, 0, 1)
