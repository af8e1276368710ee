# The five decoders against U-Net, on each modality alone and fused.
base: fused
grid:
  inputs: [each, fused]
  model.decoder: [unet, resunet, attention_unet, deeplabv3plus, linknet]
baseline: unet
