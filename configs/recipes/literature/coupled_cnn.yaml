# A network after Coupled CNN, on every modality of the store.
base: _patches.yaml
model: {network: coupled_cnn}
