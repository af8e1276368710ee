# A network after HybridSN, on every modality of the store.
base: _patches.yaml
model: {network: hybridsn}
