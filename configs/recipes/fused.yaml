# Every modality together, with the most accurate settings that we have for the store at hand.
base: _two_streams.yaml
fit: [inputs, encoders, sizes, augment, budget]
