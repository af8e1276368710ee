from .errors import FusionError as FusionError
from .errors import unknown as unknown
