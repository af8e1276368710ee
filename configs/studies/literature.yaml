# Published methods and your own plug-ins against `fused`. docs/baselines.md says where ours differ.
base: fused
variants:
  fused: {}
  bcaf: {base: literature/bcaf, needs: [pair]}
  cmx: {base: literature/cmx, needs: [pair]}
  gemini: {base: literature/gemini, needs: [pair]}
  coupled_cnn: {base: literature/coupled_cnn, needs: [pair]}
  mft: {base: literature/mft}
  hybridsn: {base: literature/hybridsn, needs: [cube]}
  spectralformer: {base: literature/spectralformer, needs: [cube]}
plugins: true
baseline: fused
probes: false
