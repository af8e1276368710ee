# `fused` with a head after GeminiFusion's attention within each pixel. All else is the same.
base: fused
model: {fusion: gemini}
