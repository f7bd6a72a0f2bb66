# KSERESNET's published width, blocks, kernel and reduction. The dropout is not tuned here.
_target_: roadrank.networks.se_resnet.SeResNet
width: 32
blocks: 3
kernel: 5
reduction: 8
dropout: 0.3
standardise: true
