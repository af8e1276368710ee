# A class for each part, from its photo and its spectra together.
base: classify
data:
  scales: {rgb: 2}
  parts: {size: 32, margin: 2}
model:
  encoders: {hsi: spectral_1x1}
  widths: [32, 32, 64, 128]
