# Encoders for the frame's modality, your own included. modality=rgb varies another one's.
base: fused
grid:
  encoder:
    cube: [base, plugins, spectral_1x1, spectral_1d, spectral_3d, pca]
    picture: [base, plugins, plain_cnn, residual_cnn]
