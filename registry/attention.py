"""Attention among the few entries that belong to one pixel or one cell."""

from einops import rearrange
from torch import Tensor


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """Scaled dot-product attention over the first axis, separately at every place.

    With so few entries, products of whole maps are faster than a matrix product for each place.

    Args:
        queries: (i, ..., c), where the middle axes are the places.
        keys: (j, ..., c).
        values: (j, ..., c).
        heads: The number of attention heads. It must divide c.

    Returns:
        The (i, ..., c) answers, and the (j, i, ..., heads) weights, which sum to 1 over j.
    """
    queries = rearrange(queries, "i ... (n d) -> i ... n d", n=heads)
    keys, values = (rearrange(one, "j ... (n d) -> j 1 ... n d", n=heads) for one in (keys, values))
    scores = (queries * keys).sum(-1) * queries.shape[-1] ** -0.5
    weights = scores.softmax(0).to(values.dtype)
    return (weights[..., None] * values).sum(0).flatten(-2), weights
