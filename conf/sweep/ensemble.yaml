# The members share each trial's settings. The choices are the default, half of it and twice it.
space:
  trainer.batch_size: {choices: [16, 32, 64]}
