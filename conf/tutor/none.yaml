# Pre-training. Before it sees real results, the hazard network can learn from generated roads under
# stand-in drivers. experiment/pretrain.yaml has the settings of the shipped pre-trained weights.
roads: 0
epochs: 0
learning_rate: 4e-3  # by judgement: a little above fine-tuning's, since the weights start at random
