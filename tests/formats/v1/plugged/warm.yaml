base: ../unfinished/config.yaml
variants:
  warm: {warm_start: true, model.encoders.hsi: halved, train.steps: 4, train.validate_every: null}
seeds: [0]
probes: false
