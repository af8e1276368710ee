# A network after MFT, on every modality of the store.
base: _patches.yaml
model: {network: mft}
