"""One-line conformance checks for plug-in authors: `check_encoder("my_encoder", width=8)`.

Each takes a registered name or a class, and the plug-in's options. It checks the shapes of what is
returned, odd sizes, gradients, bfloat16, and saving and loading, and raises an `AssertionError`
that says what to change. Every built-in passes the same checks.
"""

from registry.testing.aligners import check_aligner as check_aligner
from registry.testing.augmentations import check_augmentation as check_augmentation
from registry.testing.features import check_feature as check_feature
from registry.testing.losses import check_loss as check_loss
from registry.testing.metrics import check_metric as check_metric
from registry.testing.networks import LEVELS as LEVELS
from registry.testing.networks import check_decoder as check_decoder
from registry.testing.networks import check_encoder as check_encoder
from registry.testing.networks import check_fusion as check_fusion
from registry.testing.networks import check_model as check_model
from registry.testing.readers import check_reader as check_reader
from registry.testing.subjects import CUBE as CUBE
from registry.testing.subjects import PHOTO as PHOTO
from registry.testing.training import check_callback as check_callback
from registry.testing.training import check_logger as check_logger
from registry.testing.training import check_optimiser as check_optimiser
from registry.testing.training import check_schedule as check_schedule
