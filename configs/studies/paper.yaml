# PCB-Vision's 15 baselines beside its published figures. data.labels=monoseg for the other set.
matched: false  # Each keeps the paper's own split and length.
probes: false
variants:
  rgb-unet: {base: paper/rgb-unet}
  rgb-attention_unet: {base: paper/rgb-attention_unet, against: rgb-unet}
  rgb-resunet: {base: paper/rgb-resunet, against: rgb-unet}
  rgb-deeplabv3plus: {base: paper/rgb-deeplabv3plus, against: rgb-unet}
  rgb-linknet: {base: paper/rgb-linknet, against: rgb-unet}
  pca-unet: {base: paper/pca-unet}
  pca-attention_unet: {base: paper/pca-attention_unet, against: pca-unet}
  pca-resunet: {base: paper/pca-resunet, against: pca-unet}
  pca-deeplabv3plus: {base: paper/pca-deeplabv3plus, against: pca-unet}
  pca-linknet: {base: paper/pca-linknet, against: pca-unet}
  patches-unet: {base: paper/patches-unet}
  patches-attention_unet: {base: paper/patches-attention_unet, against: patches-unet}
  patches-resunet: {base: paper/patches-resunet, against: patches-unet}
  patches-deeplabv3plus: {base: paper/patches-deeplabv3plus, against: patches-unet}
  patches-linknet: {base: paper/patches-linknet, against: patches-unet}

# From Arbash et al., 2024, as printed.
published:
  - title: PCB-Vision's table IV (photos, General labels)
    labels: general
    classes: [others, ic, capacitor, connector]
    rows:
      rgb-unet:
        iou: [0.96, 0.03, 0.55, 0.42]
        precision: [0.96, 0.39, 0.74, 0.63]
        recall: [0.99, 0.04, 0.69, 0.56]
        f1: [0.98, 0.07, 0.71, 0.60]
      rgb-attention_unet:
        iou: [0.97, 0.46, 0.64, 0.39]
        precision: [0.98, 0.73, 0.83, 0.39]
        recall: [0.99, 0.55, 0.73, 0.99]
        f1: [0.98, 0.63, 0.78, 0.56]
      rgb-resunet:
        iou: [0.94, 0.09, 0.45, 0.11]
        precision: [0.97, 0.25, 0.48, 0.11]
        recall: [0.97, 0.11, 0.86, 0.63]
        f1: [0.97, 0.16, 0.62, 0.20]
      rgb-deeplabv3plus:
        iou: [0.97, 0.45, 0.62, 0.59]
        precision: [0.98, 0.58, 0.84, 0.81]
        recall: [0.98, 0.66, 0.70, 0.68]
        f1: [0.98, 0.62, 0.76, 0.74]
      rgb-linknet:
        iou: [0.95, 0.31, 0.54, 0.68]
        precision: [0.98, 0.39, 0.63, 0.72]
        recall: [0.97, 0.61, 0.80, 0.92]
        f1: [0.98, 0.48, 0.70, 0.81]
  - title: PCB-Vision's table V (photos, Monoseg labels)
    labels: monoseg
    classes: [others, ic, capacitor, connector]
    rows:
      rgb-unet:
        iou: [0.98, 0.32, 0.55, 0.56]
        precision: [0.98, 0.66, 0.58, 0.57]
        recall: [0.99, 0.38, 0.90, 0.95]
        f1: [0.99, 0.48, 0.71, 0.71]
      rgb-attention_unet:
        iou: [0.97, 0.27, 0.39, 0.24]
        precision: [0.98, 0.57, 0.39, 0.25]
        recall: [0.98, 0.35, 0.96, 0.94]
        f1: [0.98, 0.43, 0.56, 0.39]
      rgb-resunet:
        iou: [0.96, 0.07, 0.37, 0.14]
        precision: [0.98, 0.26, 0.37, 0.15]
        recall: [0.98, 0.09, 0.84, 0.82]
        f1: [0.97, 0.14, 0.53, 0.25]
      rgb-deeplabv3plus:
        iou: [0.97, 0.40, 0.47, 0.57]
        precision: [0.99, 0.51, 0.49, 0.58]
        recall: [0.98, 0.66, 0.92, 0.96]
        f1: [0.99, 0.58, 0.64, 0.72]
      rgb-linknet:
        iou: [0.97, 0.36, 0.44, 0.83]
        precision: [0.99, 0.47, 0.49, 0.86]
        recall: [0.98, 0.61, 0.84, 0.97]
        f1: [0.99, 0.53, 0.62, 0.91]
  - title: PCB-Vision's table VII (three principal components, General labels)
    labels: general
    classes: [others, ic, capacitor, connector]
    rows:
      pca-unet:
        iou: [0.93, 0.28, 0.17, 0.06]
        precision: [0.95, 0.65, 0.42, 0.11]
        recall: [0.98, 0.33, 0.22, 0.10]
        f1: [0.96, 0.44, 0.29, 0.11]
      pca-attention_unet:
        iou: [0.92, 0.26, 0.11, 0.08]
        precision: [0.95, 0.51, 0.66, 0.11]
        recall: [0.97, 0.34, 0.11, 0.20]
        f1: [0.96, 0.41, 0.19, 0.14]
      pca-resunet:
        iou: [0.84, 0.22, 0.16, 0.04]
        precision: [0.96, 0.27, 0.33, 0.05]
        recall: [0.87, 0.57, 0.24, 0.14]
        f1: [0.91, 0.37, 0.28, 0.07]
      pca-deeplabv3plus:
        iou: [0.93, 0.24, 0.25, 0.37]
        precision: [0.94, 0.77, 0.54, 0.47]
        recall: [0.99, 0.25, 0.32, 0.64]
        f1: [0.97, 0.38, 0.40, 0.54]
      pca-linknet:
        iou: [0.92, 0.24, 0.09, 0.22]
        precision: [0.95, 0.54, 0.13, 0.40]
        recall: [0.98, 0.30, 0.22, 0.32]
        f1: [0.96, 0.39, 0.16, 0.36]
  - title: PCB-Vision's table VIII (three principal components, Monoseg labels)
    labels: monoseg
    classes: [others, ic, capacitor, connector]
    rows:
      pca-unet:
        iou: [0.94, 0.21, 0.17, 0.05]
        precision: [0.96, 0.52, 0.55, 0.06]
        recall: [0.97, 0.27, 0.19, 0.20]
        f1: [0.97, 0.35, 0.29, 0.10]
      pca-attention_unet:
        iou: [0.93, 0.25, 0.19, 0.04]
        precision: [0.97, 0.37, 0.32, 0.06]
        recall: [0.96, 0.44, 0.31, 0.09]
        f1: [0.96, 0.41, 0.31, 0.07]
      pca-resunet:
        iou: [0.79, 0.12, 0.10, 0.02]
        precision: [0.97, 0.14, 0.12, 0.02]
        recall: [0.82, 0.50, 0.34, 0.15]
        f1: [0.88, 0.21, 0.18, 0.04]
      pca-deeplabv3plus:
        iou: [0.95, 0.14, 0.23, 0.26]
        precision: [0.96, 0.58, 0.41, 0.35]
        recall: [0.99, 0.16, 0.35, 0.51]
        f1: [0.97, 0.25, 0.38, 0.42]
      pca-linknet:
        iou: [0.98, 0.23, 0.07, 0.25]
        precision: [0.97, 0.30, 0.07, 0.30]
        recall: [0.91, 0.52, 0.52, 0.59]
        f1: [0.94, 0.38, 0.13, 0.40]
  - title: PCB-Vision's table X (patches of the cube, General labels)
    labels: general
    classes: [others, ic, capacitor, connector]
    rows:
      patches-unet:
        iou: [0.96, 0.49, 0.57, 0.33]
        precision: [0.97, 0.76, 0.76, 0.39]
        recall: [0.98, 0.58, 0.69, 0.70]
        f1: [0.98, 0.65, 0.72, 0.50]
      patches-attention_unet:
        iou: [0.95, 0.47, 0.51, 0.18]
        precision: [0.97, 0.75, 0.58, 0.18]
        recall: [0.97, 0.55, 0.80, 0.79]
        f1: [0.97, 0.64, 0.37, 0.30]
      patches-resunet:
        iou: [0.95, 0.55, 0.47, 0.20]
        precision: [0.98, 0.72, 0.51, 0.22]
        recall: [0.97, 0.70, 0.86, 0.70]
        f1: [0.98, 0.71, 0.64, 0.34]
  - title: PCB-Vision's table XI (patches of the cube, Monoseg labels)
    labels: monoseg
    classes: [others, ic, capacitor, connector]
    rows:
      patches-unet:
        iou: [0.96, 0.34, 0.52, 0.27]
        precision: [0.97, 0.59, 0.73, 0.35]
        recall: [0.98, 0.45, 0.64, 0.53]
        f1: [0.98, 0.51, 0.68, 0.42]
      patches-attention_unet:
        iou: [0.96, 0.37, 0.53, 0.26]
        precision: [0.98, 0.64, 0.65, 0.28]
        recall: [0.98, 0.46, 0.73, 0.74]
        f1: [0.98, 0.54, 0.69, 0.41]
      patches-resunet:
        iou: [0.95, 0.42, 0.47, 0.16]
        precision: [0.98, 0.55, 0.51, 0.18]
        recall: [0.97, 0.64, 0.87, 0.55]
        f1: [0.97, 0.59, 0.64, 0.28]
