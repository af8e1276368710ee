# A network after SpectralFormer, on every modality of the store.
base: _patches.yaml
model: {network: spectralformer}
# It looks 3 pixels far, and holds a dozen tokens for each pixel.
train: {batch: 16, crop: 16, rate: 0.01}
predict: {tile: 256, overlap: 16}
